// The stacked timeline: areas on a canvas, and the axes, failures, phases and cursor in SVG over it.

const PHASE_HEIGHT = 18, MOST_PHASE_LANES = 4;

// Gives each phase the highest lane that is free, so nested ones lie beneath their parents.
function layPhases(phases) {
    const ends = [];
    for (const phase of phases.sort((a, b) => a.begin - b.begin)) {
        const free = ends.findIndex(end => end < phase.begin);
        phase.lane = free < 0 ? ends.length : free;
        ends[phase.lane] = phase.end;
    }
    return Math.min(ends.length, MOST_PHASE_LANES);
}

// Round numbers of one binary unit.
function byteTicks(highest) {
    const unit = 1024 ** Math.floor(Math.log(Math.max(highest / 2, 1)) / Math.log(1024));
    return d3.ticks(0, highest / unit, 5).map(value => ({
                                                  bytes: value * unit,
                                                  text: value ? `${value} ${sizeText(unit).slice(2)}` : '0',
                                              }));
}

// Each point takes equal room, but the few of trimmed history share up to a third of the whole.
function evenPositions({events, thin}) {
    const wide = Math.max(Math.floor((events.length - thin) / 2 / (thin || 1)), 1);
    return events.map((_, point) => point + Math.min(point, thin) * (wide - 1));
}

class Timeline {
    constructor(pick) {
        this.node = byId('chart');
        this.svg = d3.select(this.node).select('svg');
        this.parts = {};
        for (const name of ['thin', 'bytes', 'times', 'ceilings', 'phases', 'cursors', 'failures'])
            this.parts[name] = this.svg.append('g');
        this.byTime = false;
        this.zoom = d3.zoom().clickDistance(4).on('zoom', () => this.draw());
        d3.select(this.node).call(this.zoom);
        this.node.addEventListener('click', event => {
            const mark = d3.select(event.target).datum();
            const left = event.clientX - this.node.getBoundingClientRect().left;
            pick(mark?.what ? pointAt(this.view, mark.event) : this.pointUnder(left));
        });
        addTip(this.node, (left, top, target) => this.describe(left, top, d3.select(target).datum()));
        this.node.addEventListener('pointerleave', () => this.drawCursors());
    }

    show(view) {
        this.view = view;
        this.lanes = layPhases(view.phases);
        this.zoomAll();
    }

    // Each point lasts from its position to the next. The last one gets a little room too.
    setScale() {
        const {view, node} = this;
        this.positions = this.byTime ? view.times : evenPositions(view);
        const first = this.positions[0];
        const last =
            Math.max(this.positions.at(-1), this.byTime ? d3.max(view.failures, row => row.time) ?? 0 : 0);
        this.end = last + Math.max((last - first) * 0.012, 1);
        this.box = {
            left: 58,
            right: node.clientWidth - 2,
            top: 22 + this.lanes * PHASE_HEIGHT,
            bottom: node.clientHeight - 22,
        };
        const extent = [[this.box.left, 0], [this.box.right, 1]];
        this.whole = d3.scaleLinear([first, this.end], [this.box.left, this.box.right]);
        this.zoom.extent(extent).translateExtent(extent).scaleExtent(
            [1, Math.max((this.end - first) / 8, 1)]);
    }

    zoomAll() {
        this.setScale();
        d3.select(this.node).call(this.zoom.transform, d3.zoomIdentity);
    }

    // Towards the chosen moment where that is in sight.
    zoomBy(factor) {
        const left = this.x(this.positions[this.point]);
        d3.select(this.node).call(this.zoom.scaleBy, factor, this.inSight(left) ? [left, 0] : undefined);
    }

    choose(point) {
        this.point = point;
        if (!this.inSight(this.x(this.positions[point])))
            d3.select(this.node).call(this.zoom.translateTo, this.whole(this.positions[point]), 0);
        this.drawCursors();
    }

    inSight(left) {
        return left >= this.box.left - 0.5 && left <= this.box.right + 0.5;
    }

    pointAtPosition(position) {
        return Math.max(d3.bisectRight(this.positions, position) - 1, 0);
    }

    // Of the points that share a column of pixels, the one that is drawn there.
    pointUnder(left) {
        return this.columns[Math.max(d3.bisector(column => column.left).right(this.columns, left) - 1, 0)]
            .point;
    }

    placeOf(event, time) {
        return this.x(this.byTime ? time : this.positions[pointAt(this.view, event)]);
    }

    // The highest point of each column of pixels, so that no peak is lost at any zoom.
    findColumns() {
        const {totals, layers} = this.view, columns = [];
        const live = layers.findLast(layer => !layer.hatched)?.tops ?? totals;
        const height = point => totals[point] + live[point];
        const [first, last] = this.x.domain().map(position => this.pointAtPosition(position));
        for (let point = first; point <= last; point++) {
            const left = Math.max(Math.floor(this.x(this.positions[point])), this.box.left);
            const column = columns.at(-1);
            if (column?.left !== left) {
                // A long wait shows how things were left, and not the peak before it.
                if (column && column.point !== point - 1 && left > column.left + 1)
                    columns.push({left: column.left + 1, point: point - 1});
                columns.push({left, point});
            } else if (height(point) > height(column.point)) {
                column.point = point;
            }
        }
        return [
            ...columns, {left: columns.at(-1).left + 1, point: last}, {left: this.box.right + 1, point: last}
        ];
    }

    draw() {
        const {view, box} = this;
        this.x = d3.zoomTransform(this.node).rescaleX(this.whole);
        this.columns = this.findColumns();
        const highestOf = values => d3.max(this.columns, column => values[column.point]);
        const highest = highestOf(view.totals) || 1;
        const ceilings = view.ceilings.filter(ceiling => highestOf(ceiling.values) < 1.6 * highest);
        const top = Math.max(highest, ...ceilings.map(ceiling => highestOf(ceiling.values)));
        this.y = d3.scaleLinear([0, top * 1.05], [box.bottom, box.top]);
        this.drawAreas(ceilings);
        this.drawAxes(ceilings);
        this.drawThin();
        this.drawPhases();
        this.drawFailures();
        this.drawCursors();
    }

    drawAreas(ceilings) {
        const painter =
            new Painter(this.node.querySelector('canvas'), this.node.clientWidth, this.node.clientHeight);
        const {context} = painter;
        const area = d3.area().curve(d3.curveStepAfter).x(column => column.left).context(context);
        const heights = values => column => this.y(values[column.point]);
        for (const layer of this.view.layers) {
            context.beginPath();
            area.y0(heights(layer.bottoms)).y1(heights(layer.tops))(this.columns);
            context.fillStyle = layer.hatched ? painter.hatch(layer.paint) : painter.colour(layer.paint);
            context.fill();
        }
        context.strokeStyle = painter.colour('faint');
        for (const values of [this.view.totals, ...ceilings.map(ceiling => ceiling.values)]) {
            context.beginPath();
            area.lineY1().y(heights(values)).defined(column => !isNaN(values[column.point]))(this.columns);
            context.stroke();
            context.setLineDash([5, 4]);
        }
    }

    drawAxes(ceilings) {
        const {view, box, parts} = this, width = box.right - box.left;
        const ticks = byteTicks(this.y.domain()[1]);
        parts.bytes.attr('transform', `translate(${box.left},0)`)
            .call(d3.axisLeft(this.y)
                      .tickValues(ticks.map(tick => tick.bytes))
                      .tickFormat((_, i) => ticks[i].text)
                      .tickSize(-width)
                      .tickPadding(8));
        // Where events take equal room, the times beneath them are not evenly apart.
        const positions =
            this.x.ticks(width / 120).filter(at => Number.isInteger(at) && this.x(at) < box.right - 24);
        const times = positions.map(at => this.byTime ? at : view.times[this.pointAtPosition(at)]);
        const step = i => d3.min([times[i] - times[i - 1], times[i + 1] - times[i]].filter(Boolean));
        const label = (at, i) =>
            view.timed ? timeText(times[i], step(i)) : `event ${view.events[this.pointAtPosition(at)]}`;
        parts.times.attr('transform', `translate(0,${box.bottom})`)
            .call(d3.axisBottom(this.x).tickValues(positions).tickFormat(label));
        const columnOf = ceiling => this.columns.find(column => !isNaN(ceiling.values[column.point]));
        parts.ceilings.selectAll('text')
            .data(ceilings)
            .join('text')
            .attr('class', 'ceiling')
            .attr('x', ceiling => Math.min(columnOf(ceiling).left + 6, box.right - 80))
            .attr('y', ceiling => this.y(ceiling.values[columnOf(ceiling).point]) + 13)
            .text(ceiling => ceiling.name);
    }

    drawThin() {
        const {view, box} = this;
        const width =
            view.thin ? Math.min(this.x(this.positions[view.thin] ?? this.end), box.right) - box.left : 0;
        const group =
            this.parts.thin.attr('class', 'thin').attr('transform', `translate(${box.left},${box.top})`);
        group.selectAll('*').remove();
        if (width <= 0) return;
        group.append('rect').attr('width', width).attr('height', box.bottom - box.top);
        group.append('text').attr('y', -5).text(width > 100 ? 'trimmed history' : '');
    }

    drawPhases() {
        const shown = this.view.phases.filter(phase => phase.lane < this.lanes).flatMap(phase => {
            const [begin, end] = this.byTime ? [phase.beginTime, phase.endTime] : [
                phase.begin, phase.end
            ].map(at => this.positions[d3.bisectLeft(this.view.events, at)] ?? this.end);
            const left = Math.max(this.x(begin), this.box.left),
                  width = Math.min(this.x(end), this.box.right) - left;
            return width >= 2 ? [{...phase, left, width}] : [];
        });
        const groups = this.parts.phases.selectAll('.phase').data(shown).join(enter => {
            const group = enter.append('g').attr('class', 'phase');
            group.append('rect').attr('height', PHASE_HEIGHT - 2).attr('rx', 3);
            group.append('text').attr('x', 5).attr('y', 12);
            return group;
        });
        groups.attr('transform', phase => `translate(${phase.left},${phase.lane * PHASE_HEIGHT + 1})`);
        groups.select('rect').attr('width', phase => phase.width - 1);
        groups.select('text').text(({name, width}) => {
            const room = Math.floor((width - 8) / 6.4);
            return name.length <= room ? name : room > 2 ? `${name.slice(0, room - 1)}…` : '';
        });
    }

    drawFailures() {
        const {box} = this, first = this.view.failures.find(failure => !failure.recovered);
        const shown =
            this.view.failures.map(failure => ({...failure, left: this.placeOf(failure.event, failure.time)}))
                .filter(failure => this.inSight(failure.left))
                .sort((a, b) => b.recovered - a.recovered);
        const groups = this.parts.failures.selectAll('.failure').data(shown).join(enter => {
            const group = enter.append('g');
            group.append('line');
            group.append('path').attr('d', 'M-6.5,-13H6.5L0,-1Z');
            group.append('text').attr('y', -4);
            return group;
        });
        groups.attr('class', failure => `failure ${failure.recovered ? 'warning' : 'error'}`)
            .attr('transform', failure => `translate(${failure.left},${box.top})`);
        groups.select('line').attr('y2', box.bottom - box.top);
        // Selecting hands each group's datum on to the child, where the pointer finds it.
        groups.select('path');
        const onRight = failure => failure.left > (box.left + box.right) / 2;
        groups.select('text')
            .attr('x', failure => onRight(failure) ? -11 : 11)
            .attr('text-anchor', failure => onRight(failure) ? 'end' : 'start')
            .text(failure => failure.event === first?.event ? failure.what : '');
    }

    drawCursors(hovered) {
        const cursors =
            [{name: 'cursor', left: this.x(this.positions[this.point])}, {name: 'hover', left: hovered}];
        this.parts.cursors.selectAll('line')
            .data(cursors.filter(cursor => this.inSight(cursor.left)))
            .join('line')
            .attr('class', cursor => cursor.name)
            .attr('transform', cursor => `translate(${cursor.left},0)`)
            .attr('y1', this.box.top)
            .attr('y2', this.box.bottom + 4);
    }

    describe(left, top, mark) {
        this.drawCursors(left);
        if (mark?.what)
            return [
                mark.what, `${mark.place}, after ${timeText(mark.time)}`,
                mark.recovered && 'The program recovered.'
            ];
        if (mark?.endTime !== undefined)
            return [mark.name, `${timeText(mark.beginTime, 1e3)} to ${timeText(mark.endTime, 1e3)}`];
        if (!this.inSight(left)) return [];
        const {view} = this, point = this.pointUnder(left), bytes = this.y.invert(top);
        const layer = view.layers.find(layer => bytes >= layer.bottoms[point] && bytes < layer.tops[point]);
        return [
            layer && `${sizeText(layer.values[point])} · ${layer.name}`,
            layer?.detail && `in ${layer.detail}`, codeAt(layer?.name),
            `${sizeText(view.totals[point])} in all, ${whenText(view, point, 1e3)}`
        ];
    }
}
