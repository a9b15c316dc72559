// Turns a view's counters into the layers of the timeline, and lists them at one point.

function counterValues(view, measure, pool) {
    return view.counters.find(counter => counter.measure === measure && counter.pool === pool)?.values;
}

// What lies outside the pools. The owners that never matter are one layer, but for the unexplained.
function outsideLayers(view) {
    const accounts = view.counters.filter(counter => counter.measure === 'account' &&
                                              !view.pools.some(pool => pool.id === counter.pool));
    const peakOf = counter => d3.max(counter.values, Math.abs);
    accounts.sort((a, b) => peakOf(b) - peakOf(a));
    const minor = accounts.filter((counter, i) => i >= 5 && counter.name !== 'unexplained');
    const layers = accounts.filter(counter => minor.length < 2 || !minor.includes(counter));
    if (minor.length >= 2) {
        const values = view.events.map((_, point) => d3.sum(minor, counter => counter.values[point]));
        layers.push({name: minor.map(counter => counter.name).join(', '), values});
    }
    return layers.map(({name, values}, i) => ({name, values, paint: `outside-${i}`}));
}

// Steady layers go beneath those that come and go, which keeps both easy to read.
function unsteadiness(values) {
    return d3.sum(values, (value, i) => i && Math.abs(value - values[i - 1])) / d3.max(values);
}

// For each grouping: the measure of its counters, and what one of their bands stands for.
const BANDS = {
    lines: [
        'live',
        band => {
            const {place, name, paint} = lines[band - 1] ?? OTHER_LINES;
            return {name: place, detail: name, paint};
        }
    ],
    roles: ['roles', band => roles[band]],
    modules: ['modules', band => modules[band - 1] ?? {...OTHER_MODULES, name: 'other modules, or none'}],
};

function poolLayers(view, pool, grouping) {
    const [measure, describe] = BANDS[pool.opaque ? 'lines' : grouping];
    const layers = view.counters.filter(counter => counter.measure === measure && counter.pool === pool.id)
                       .map(({band, values}) => ({...describe(band), values, order: unsteadiness(values)}))
                       .sort((a, b) => a.order - b.order);
    if (pool.opaque) layers.forEach(layer => layer.name = 'in use, as last sampled');
    const held = counterValues(view, 'account', pool.id) ?? counterValues(view, 'reserved', pool.id) ?? [];
    const rest =
        held.map((bytes, point) => Math.max(0, bytes - d3.sum(layers, layer => layer.values[point])));
    if (rest.some(Boolean))
        layers.push({
            name: pool.opaque ? 'the rest: this pool is opaque' : 'idle',
            values: rest,
            paint: 'idle',
            hatched: true
        });
    return layers;
}

// Adds `groups` of layers, all `layers` from the bottom up with their `tops`, their `totals`, and `ceilings`.
function stackLayers(view, grouping) {
    view.groups = [
        {name: view.pools.length ? 'Outside the pool' : 'Owners', layers: outsideLayers(view)},
        ...view.pools.map(pool => ({name: pool.title, pool, layers: poolLayers(view, pool, grouping)})),
    ].filter(group => group.layers.length);
    view.layers = view.groups.flatMap(group => group.layers);
    view.totals = view.events.map(() => 0);
    view.ceilings = [];
    for (const group of view.groups) {
        const limits = group.pool && counterValues(view, 'limit', group.pool.id);
        if (limits)
            view.ceilings.push({
                name: 'pool limit',
                values: limits.map((bytes, point) => bytes ? bytes + view.totals[point] : NaN)
            });
        for (const layer of group.layers) {
            layer.bottoms = view.totals;
            layer.tops = view.totals =
                view.totals.map((total, point) => total + Math.max(layer.values[point], 0));
        }
    }
    const others = view.counters.find(counter => counter.name === 'other processes')?.values;
    if (view.total_bytes)
        view.ceilings.push({
            name: others ? 'GPU memory, less other processes' : 'GPU memory',
            values: view.events.map((_, point) => view.total_bytes - (others?.[point] ?? 0)),
        });
}

function showLedger(view, point, when) {
    const bytesOf = layers => d3.sum(layers, layer => layer.values[point]);
    const rows = view.groups.toReversed().flatMap(
        group => [entry(group.name, bytesOf(group.layers)),
                  ...group.layers.toReversed().map(layer =>
                                                       entry(layer.name, layer.values[point], layer.paint,
                                                             layer.hatched ? 'hatched' : ''))]);
    const beside =
        view.counters.filter(counter => counter.measure === 'beside' && counter.values[point] >= MIB)
            .map(counter =>
                     `${sizeText(counter.values[point])} of ${counter.name}`.replace('of other', 'in other'));
    // Its height sets the chart's, and so must not change with the moment.
    styled(byId('ledger'), {'--rows': rows.length})
        .replaceChildren(element('h3', sizeText(bytesOf(view.layers)), ' ', element('span.when', when)),
                         ...rows, element('p.hint', beside.length && `Beside these: ${beside.join(', ')}.`));
}
