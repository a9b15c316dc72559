// The map of a pool's segments at the chosen moment, and the lines that keep idle memory from being released.

// The flags of segment_map.h.
const PAGED = 1, PRIVATE = 2, SIDE_STREAM = 4;
const ROW_HEIGHT = 22, SEGMENT_GAP = 4, MAP_ROWS = 8;

function segmentsOf(pieces, pool) {
    const segments = [];
    for (const piece of pieces) {
        if (piece.blocks)
            segments.at(-1).pieces.push(piece);
        else
            segments.push({...piece, pieces: []});
    }
    return segments.filter(segment => segment.pool === pool.id);
}

// The parts of a segment that cannot be given back, each with the pieces that hold it: all of it, or where it
// is mapped in pages, the first and last page of each block.
function heldParts(segment) {
    if (!(segment.detail & PAGED) || segment.detail & PRIVATE) {
        const held = segment.pieces.length || segment.detail & PRIVATE;
        return held ? [{
            start: 0,
            size: segment.size,
            live: d3.sum(segment.pieces, piece => piece.live),
            pieces: segment.pieces
        }]
                    : [];
    }
    const pages = new Map();
    for (const piece of segment.pieces) {
        const page = piece.live / piece.blocks <= MIB ? 2 * MIB : 20 * MIB;
        const start = piece.address - segment.address, end = start + piece.size;
        for (const at of new Set([start, end - 1].map(offset => offset - offset % page))) {
            if (!pages.has(at))
                pages.set(at, {start: at, size: Math.min(page, segment.size - at), live: 0, pieces: []});
            pages.get(at).live += (Math.min(end, at + page) - Math.max(start, at)) * piece.live / piece.size;
            pages.get(at).pieces.push(piece);
        }
    }
    return [...pages.values()];
}

function lineOf(piece) {
    return sources[piece.detail]?.line ?? OTHER_LINES;
}

// A part's idle bytes are shared evenly among the lines in it, since any one of them is enough to pin it.
function findPins(segments) {
    const pins = new Map();
    for (const part of segments.flatMap(segment => segment.parts)) {
        const holders = new Set(part.pieces.map(lineOf));
        for (const line of holders)
            pins.set(line, (pins.get(line) ?? 0) + Math.max(part.size - part.live, 0) / holders.size);
    }
    return [...pins].filter(([, bytes]) => bytes >= 1).sort((a, b) => b[1] - a[1]);
}

// The largest first, each in the first row that has room. One that is wider than the map goes on in the next
// row. Gives each segment its `strips`, and returns the number of rows.
function laySegments(segments, width, scale) {
    const used = [];
    for (const segment of segments.toSorted((a, b) => b.size - a.size)) {
        segment.width = Math.max(Math.round(segment.size * scale), 4);
        segment.strips = [];
        for (let from = 0; from < segment.width; from += width) {
            const length = Math.min(segment.width - from, width);
            const fitting = segment.width > width ? -1 : used.findIndex(taken => taken + length <= width);
            const row = fitting < 0 ? used.push(0) - 1 : fitting;
            segment.strips.push({from, length, left: used[row], top: row * ROW_HEIGHT});
            used[row] += length + SEGMENT_GAP;
        }
    }
    return used.length;
}

function drawSegments(painter, segments, highlighted) {
    const {context} = painter, height = ROW_HEIGHT - SEGMENT_GAP;
    for (const segment of segments) {
        const scale = segment.width / segment.size;
        const fill = (start, size, style) => {
            context.fillStyle = style;
            const wide = size * scale, length = Math.max(wide > 4 ? wide - 0.6 : wide, 1.5);
            const begin = Math.min(start * scale, segment.width - length);
            for (const strip of segment.strips) {
                const from = Math.max(begin - strip.from, 0),
                      to = Math.min(begin + length - strip.from, strip.length);
                if (to > from) context.fillRect(strip.left + from, strip.top, to - from, height);
            }
        };
        context.globalAlpha =
            highlighted && !segment.pieces.some(piece => lineOf(piece) === highlighted) ? 0.15 : 1;
        context.strokeStyle = painter.colour('idle');
        // Where it goes on in the next row, its side lies off the map.
        for (const strip of segment.strips)
            context.strokeRect(strip.left - strip.from + 0.5, strip.top + 0.5, segment.width - 1.5,
                               height - 1);
        for (const part of segment.parts.filter(part => (part.size - part.live) * scale > 0.5))
            fill(part.start, part.size, painter.hatch('error'));
        for (const piece of segment.pieces)
            fill(piece.address - segment.address, piece.size, painter.colour(lineOf(piece).paint));
    }
}

function describeSegment(segments, left, top) {
    const under = strip => left >= strip.left && left <= strip.left + strip.length && top >= strip.top &&
        top < strip.top + ROW_HEIGHT;
    const segment = segments.find(segment => segment.strips.some(under));
    if (!segment) return [];
    const strip = segment.strips.find(under), pixel = segment.size / segment.width;
    const address = segment.address + (left - strip.left + strip.from) * pixel;
    const near = slack => segment.pieces.find(piece => address >= piece.address - slack &&
                                                  address <= piece.address + piece.size + slack);
    const piece = near(0) ?? near(2 * pixel), live = d3.sum(segment.pieces, piece => piece.live);
    return [
        piece && `${sizeText(piece.live)} · ${lineOf(piece).place}`,
        piece?.blocks > 1 && `${countText(piece.blocks)} small blocks; the largest is from that line`,
        `${segment.detail & PAGED ? 'Mapped pages' : 'A segment'} of ${sizeText(segment.size)} at ` +
            `0x${segment.address.toString(16)}, with ${live ? sizeText(live) : 'nothing'} live`,
        segment.detail & PRIVATE && 'In a private pool, such as a CUDA graph has',
        segment.detail & SIDE_STREAM && 'Kept for a stream other than the default one',
    ];
}

function segmentsAside(pool, segments, reserved, draw) {
    const size = d3.sum(segments, segment => segment.size);
    const live = d3.sum(segments, segment => d3.sum(segment.pieces, piece => piece.live));
    const stuck =
        d3.sum(segments, segment => d3.sum(segment.parts, part => Math.max(part.size - part.live, 0)));
    const pins = findPins(segments).slice(0, 6).map(([line, bytes]) => {
        const row = Object.assign(entry(line.place, Math.round(bytes), line.paint), {tabIndex: 0});
        d3.select(row).on('pointerenter focus', () => draw(line)).on('pointerleave blur', () => draw());
        return row;
    });
    return [
        element('h3', pool.title, ' ', element('span.when', countText(segments.length, 'segment'))),
        entry('live, coloured by line', live, 'band-1'),
        entry('idle, and stuck beside live blocks', Math.round(stuck), 'error', 'hatched'),
        entry('idle, and releasable', Math.round(Math.max(size - live - stuck, 0)), 'idle', 'hollow'),
        reserved > size && element('p.hint', `Fuller segments of ${sizeText(reserved - size)} are left out.`),
        pins.length && element('div.entry.group', 'What pins the stuck memory'),
        ...pins,
    ].filter(Boolean);
}

function whyNoMap(view, pool) {
    if (pool.opaque)
        return `${
            pool.title} is opaque: its requests were not seen, so neither is what lies in its segments.`;
    if (pool.allocator === 'direct')
        return 'Each allocation came straight from the driver, so none can pin another\'s memory.';
    if (pool.allocator === 'async' || !pool.shows_segments)
        return `${pool.title}: the trace does not show where its segments lie.`;
    return `${pool.title} has no segments at this moment.`;
}

function showSegments(view, point, state) {
    byId('maps').replaceChildren();
    for (const pool of view.pools) {
        const segments = pool.opaque ? [] : segmentsOf(state.pieces, pool);
        if (!segments.length) {
            byId('maps').append(element('p.panel.faint', whyNoMap(view, pool)));
            continue;
        }
        const canvas = element('canvas'), aside = element('div');
        byId('maps').append(element('div.panel.split', element('div', canvas), aside));
        for (const segment of segments) segment.parts = heldParts(segment);
        // One scale for all moments and pools, so that they can be compared.
        const width = Math.max(canvas.clientWidth, 100),
              most = Math.max(...view.pools.map(other => other.peak_reserved_bytes),
                              d3.sum(segments, segment => segment.size));
        const height = laySegments(segments, width, MAP_ROWS * width / most) * ROW_HEIGHT;
        const draw = line => drawSegments(new Painter(canvas, width, height), segments, line);
        draw();
        aside.append(
            ...segmentsAside(pool, segments, counterValues(view, 'reserved', pool.id)?.[point], draw));
        addTip(canvas, (left, top) => describeSegment(segments, left, top));
    }
}
