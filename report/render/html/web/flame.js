// The flame graph of what is live at the chosen moment.

const FLAME_HEIGHT = 24, NARROWEST_FLAME = 0.002;

function framesOf(source, withFrameworks) {
    const frames = source.stack.filter(frame => withFrameworks || !frame.inFramework);
    const bare = source.line.place === 'backward pass' ? [] : [{name: '', place: source.line.place}];
    return [
        {name: source.owner, place: ''},
        ...source.backward ? [{name: 'backward pass', place: ''}] : [],
        ...frames.length ? frames : bare,
    ];
}

// "model.layers.*.mlp" stands beneath "model" and "layers.*".
function moduleFrames(module) {
    return (module?.name ?? 'outside modules').split(/\.(?![*\d])/).map(name => ({name, place: ''}));
}

// Each has its frames, its colour, and its number among a moment's holdings.
function flameLeaves(grouping, withFrameworks) {
    if (grouping === 'lines')
        return sources.map(
            (source, number) =>
                ({number, paint: source.line.paint, frames: () => framesOf(source, withFrameworks)}));
    return tags.map(({role, module}, i) => {
        const number = sources.length + i, roleFrame = {name: role.name, place: ''};
        if (grouping === 'roles')
            return {
                number,
                paint: role.paint,
                frames: () => [roleFrame, ...module ? moduleFrames(module) : []]
            };
        return {
            number,
            paint: module?.paint ?? 'band-0',
            frames: () => [...moduleFrames(module), {name: `(${role.name})`, place: ''}]
        };
    });
}

// A frame has the colour of the leaves that hold the most beneath it.
function flameTree(leaves, holdings, opaque) {
    const branch = (frame, key) =>
        ({...frame, key, own: 0, count: 0, paints: new Map(), branches: new Map()});
    const root = branch({name: 'All that is live', place: ''}, '');
    for (const {number, paint, frames} of leaves) {
        const bytes = holdings[2 * number];
        if (!bytes) continue;
        const path = [root];
        for (const frame of frames()) {
            const key = `${frame.place}\n${frame.name}`, {branches} = path.at(-1);
            if (!branches.has(key)) branches.set(key, branch(frame, key));
            path.push(branches.get(key));
        }
        path.at(-1).own += bytes;
        for (const node of path) {
            node.count += holdings[2 * number + 1];
            node.paints.set(paint, (node.paints.get(paint) ?? 0) + bytes);
        }
    }
    for (const {title, bytes} of opaque)
        root.branches.set(title, {
            ...branch({name: `${title} is opaque: its requests were not seen`, place: ''}, title),
            own: bytes
        });
    const top = root.branches.size === 1 ? [...root.branches.values()][0] : root;
    return d3.partition()(d3.hierarchy(top, node => [...node.branches.values()])
                              .sum(node => node.own)
                              .sort((a, b) => b.value - a.value));
}

// What is too narrow to draw under a frame becomes one frame, so that it is not taken for nothing.
function narrowerThan(node, isWide) {
    const narrow = node.children?.filter(child => !isWide(child)) ?? [];
    const data = {
        name: countText(narrow.length, 'narrower frame'),
        place: '',
        paints: new Map(),
        count: d3.sum(narrow, child => child.data.count)
    };
    return narrow.slice(0, 1).map(({x0, depth}) => ({
                                      x0,
                                      x1: narrow.at(-1).x1,
                                      depth,
                                      data,
                                      value: d3.sum(narrow, child => child.value),
                                      ancestors: () => narrow[0].ancestors()
                                  }));
}

// One that several lines share is grey.
function paintOf(node) {
    return [...node.data.paints].find(([, bytes]) => bytes > 0.9 * node.value)?.[0] ?? 'idle';
}

class Flame {
    constructor() {
        this.node = byId('flames');
        this.focus = []; // the keys down to the frame that fills the width
        byId('frameworks').addEventListener('change', () => this.draw());
        addTip(this.node, (left, top, target) => {
            const flame = target.closest('.flame'), node = flame && d3.select(flame).datum();
            return node && [
                node.data.name || node.data.place, node.data.name && node.data.place, codeAt(node.data.place),
                `${sizeText(node.value)}${
                    node.data.count ? ` in ${countText(node.data.count, 'allocation')}` : ''}, ` +
                    `${(100 * node.value / this.root.value).toFixed(1)}% of what is live`
            ];
        });
    }

    group(grouping) {
        this.grouping = grouping;
        this.focus = [];
        byId('frameworks').parentNode.hidden = grouping !== 'lines';
        const order = {
            lines: 'Callers stand above what they call',
            roles: data.modules.length ? 'Each role stands above its modules' : 'Each frame is a role',
            modules: 'A module stands above its parts and its roles'
        };
        byId('flame-hint').textContent =
            `${order[grouping]}, and width is bytes. Click a frame to fill the width with it.`;
    }

    show(view, point, state) {
        this.opaque =
            view.pools.filter(pool => pool.opaque)
                .map(pool =>
                         ({title: pool.title, bytes: counterValues(view, 'live', pool.id)?.[point] ?? 0}));
        this.holdings = state.holdings;
        this.draw();
    }

    draw() {
        this.root =
            flameTree(flameLeaves(this.grouping, byId('frameworks').checked), this.holdings, this.opaque);
        let focus = this.root;
        for (const key of this.focus) focus = focus.children?.find(child => child.data.key === key) ?? focus;
        const share = d3.scaleLinear([focus.x0, focus.x1], [0, 1]).clamp(true);
        const widthOf = node => share(node.x1) - share(node.x0);
        const isWide = node => node.value > 0 && widthOf(node) >= NARROWEST_FLAME;
        const wide = this.root.descendants().filter(isWide);
        const nodes = [...wide, ...wide.flatMap(node => narrowerThan(node, isWide)).filter(isWide)];
        const flames = nodes.map(node => {
            const {name, place} = node.data, where = place.split('/').at(-1), width = widthOf(node);
            const words =
                [name || where, element('span', name && where), element('span', sizeText(node.value))];
            const flame =
                styled(element('div.flame', width > 0.02 && words.filter(word => word.textContent !== '')), {
                    left: `${100 * share(node.x0)}%`,
                    width: `${100 * width}%`,
                    top: `${node.depth * FLAME_HEIGHT}px`,
                    '--paint': `var(--${paintOf(node)})`,
                });
            flame.addEventListener('click', () => {
                this.focus = node.ancestors().reverse().slice(1).map(above => above.data.key);
                this.draw();
            });
            return d3.select(flame).datum(node).node();
        });
        this.node.replaceChildren(...flames.length ? flames : [element('p.faint', 'Nothing is live.')]);
        this.node.style.height = `${(1 + (d3.max(nodes, node => node.depth) ?? 0)) * FLAME_HEIGHT}px`;
    }
}
