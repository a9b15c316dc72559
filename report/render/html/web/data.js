// Reads what gpumem embedded. page.h defines the words, and series.c and segment_map.c write the packed
// numbers.

const data = JSON.parse(byId('data').textContent);
const texts = data.texts;

const lines = data.lines.map(([place, name], number) => ({
                                 place: texts[place],
                                 name: texts[name],
                                 paint: `band-${number < data.bands ? number + 1 : 0}`,
                             }));
const OTHER_LINES = {
    place: 'other lines',
    name: '',
    paint: 'band-0'
};

// A line goes by its file's name alone, where no other line's file has that name too. The frame that explains
// it always does.
const shortName = (() => {
    const folders = new Map(), split = place => /^([^(]*\/)?([^/]*?)(:\d+.*)?$/s.exec(place) ?? [];
    for (const [, folder, file] of lines.map(line => split(line.place)))
        folders.set(file, (folders.get(file) ?? new Set()).add(folder));
    return place => {
        const [, folder, file] = split(place);
        const short = folder && folders.get(file)?.size === 1 ? place.slice(folder.length) : place;
        return short.replace(/(?<=\bin )\S*\/(?=[^\s/]+\)$)/, '');
    };
})();

// Outermost frame first.
function stackOf(node) {
    const stack = [];
    for (; node; node = data.nodes[node - 1][0]) {
        const [place, name, inFramework] = data.frames[data.nodes[node - 1][1] - 1];
        stack.push({place: texts[place], name: texts[name], inFramework});
    }
    return stack.reverse();
}

const sources = data.sources.map(
    ([owner, node, line, backward]) =>
        ({owner: texts[owner], stack: stackOf(node), line: lines[line] ?? OTHER_LINES, backward}));

// A role has the same colour in every report.
const ROLE_PAINTS = {
    parameter: 'band-1',
    buffer: 'band-7',
    gradient: 'band-4',
    'optimizer-state': 'band-2',
    activation: 'band-3',
    input: 'band-5',
    'kv-cache': 'kv-cache',
    workspace: 'band-8',
    communication: 'communication',
    temporary: 'band-6',
};
const MODULE_BANDS = 8;

const roles = data.roles.map(name => ({name, paint: ROLE_PAINTS[name] ?? 'band-0'}));
const modules = data.modules.map(
    (name, number) => ({name: texts[name], paint: `band-${number < MODULE_BANDS ? number + 1 : 0}`}));
const OTHER_MODULES = {
    name: 'other modules',
    paint: 'band-0'
};
const tags = data.tags.map(
    ([role, module]) => ({role: roles[role], module: module < 0 ? null : modules[module] ?? OTHER_MODULES}));

const sourceLines = new Map(data.source_lines.map(([place, text]) => [texts[place], texts[text]]));

// The code of the line that a place starts with, where the trace stored it.
function codeAt(place) {
    return sourceLines.get(/^.*?:\d+(?= |$)/s.exec(place ?? '')?.[0]);
}

class Numbers {
    static async unpack(base64) {
        const packed = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
        const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('deflate'));
        return new Numbers(new Uint8Array(await new Response(stream).arrayBuffer()));
    }

    constructor(bytes) {
        this.bytes = bytes;
        this.at = 0;
    }

    get ended() {
        return this.at >= this.bytes.length;
    }

    // By arithmetic, since shifts stop at 32 bits.
    next() {
        let value = 0, weight = 1;
        for (; this.bytes[this.at] >= 128; weight *= 128) value += (this.bytes[this.at++] - 128) * weight;
        return value + (this.bytes[this.at++] ?? 0) * weight;
    }

    change() {
        const value = this.next();
        return value % 2 ? -(value + 1) / 2 : value / 2;
    }
}

// What each source and each tag holds and where each piece lies, at one moment after another.
class Reel {
    constructor(numbers) {
        this.numbers = numbers;
        this.state =
            {moment: -1, at: 0, holdings: new Float64Array(2 * (sources.length + tags.length)), pieces: []};
        this.bookmarks = [this.copy(this.state)];
    }

    copy(state) {
        return {...state, holdings: state.holdings.slice()};
    }

    readPiece(previous) {
        const numbers = this.numbers, blocks = numbers.next();
        const from = previous ? previous.address + (previous.blocks ? previous.size : 0) : 0;
        const address = from + numbers.change(), size = numbers.next(), detail = numbers.next();
        const more = blocks === 1 ? 0 : numbers.next();
        return {blocks, address, size, detail, live: blocks ? size - more : 0, pool: blocks ? 0 : more};
    }

    advance() {
        const {numbers, state} = this, pieces = [];
        numbers.at = state.at;
        for (let source; (source = numbers.next());) {
            state.holdings[2 * source - 2] += numbers.change();
            state.holdings[2 * source - 1] += numbers.change();
        }
        for (let old = 0;;) {
            const kept = numbers.next(), dropped = numbers.next(), added = numbers.next();
            if (!kept && !dropped && !added) break;
            for (let i = 0; i < kept; i++) pieces.push(state.pieces[old++]);
            old += dropped;
            for (let i = 0; i < added; i++) pieces.push(this.readPiece(pieces.at(-1)));
        }
        Object.assign(state, {moment: state.moment + 1, at: numbers.at, pieces});
        // Going back starts from one of these, so it never takes long.
        const last = this.bookmarks.at(-1);
        if (state.moment >= last.moment + 256 || state.at >= last.at + 200000)
            this.bookmarks.push(this.copy(state));
    }

    seek(moment) {
        const bookmark = this.bookmarks.findLast(state => state.moment <= moment);
        if (moment < this.state.moment || bookmark.moment > this.state.moment)
            this.state = this.copy(bookmark);
        while (this.state.moment < moment) this.advance();
        return this.state;
    }
}

// Adds `events`, `times`, each counter's `values`, the points that are `moments`, and the `reel`.
async function loadView(number) {
    const view = {...data.views[number], number, events: [], times: [], moments: []};
    view.counters = view.counters.map(counter => ({...counter, values: []}));
    const numbers = await Numbers.unpack(view.points), values = view.counters.map(() => 0);
    for (let event = 0, time = 0; !numbers.ended;) {
        view.events.push(event += numbers.next());
        view.times.push(time += numbers.next());
        if (numbers.next()) view.moments.push(view.events.length - 1);
        for (let counter; (counter = numbers.next());) values[counter - 1] += numbers.change();
        view.counters.forEach((counter, i) => counter.values.push(values[i]));
    }
    // Old snapshots have no times.
    view.timed = view.times.at(-1) > 0;
    view.thin = d3.bisectRight(view.events, data.trimmed_event); // the number of points in trimmed history
    view.reel = new Reel(await Numbers.unpack(data.views[number].moments));
    view.failures = data.failures.filter(row => row[0] === number)
                        .map(([, event, time, recovered, what, place]) =>
                                 ({event, time, recovered, what: texts[what], place: texts[place]}));
    view.phases = data.phases.filter(row => row[0] === view.process)
                      .map(([, begin, end, beginTime, endTime, name]) =>
                               ({begin, end, beginTime, endTime, name: texts[name]}));
    return view;
}

function whenText(view, point, step) {
    return `after ${view.timed ? timeText(view.times[point], step) : `event ${view.events[point]}`}`;
}

// The last point that is not after the event.
function pointAt(view, event) {
    return Math.max(d3.bisectRight(view.events, event) - 1, 0);
}

// The number of the moment nearest to the point.
function momentNear(view, point) {
    const after = Math.min(d3.bisectLeft(view.moments, point), view.moments.length - 1);
    return after && point - view.moments[after - 1] < view.moments[after] - point ? after - 1 : after;
}
