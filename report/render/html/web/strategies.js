// The strategies side by side, under the recorded run.

function outcomeOf(row, failed) {
    if (row.outcome === 'ok')
        return failed ? element('td.fine.toned', 'gets past the failure')
                      : element('td.faint', 'serves every request');
    const words = row.outcome === 'oom' ? 'runs out of memory' : row.outcome ?? 'cannot replay it';
    return titled(element('td.error.toned', words),
                  row.refusal ?? `after ${countText(row.requests, 'request')}`);
}

function changeText(row, recorded) {
    const ratio = row.peak_reserved_bytes / recorded;
    // Trimmed history has lost the churn that makes pools grow, so it would flatter each of them.
    if (!recorded || row.approximate && data.trimmed_event) return '';
    if (Math.abs(ratio - 1) < 0.0005) return 'same';
    if (row.driver_calls === 1 && ratio > 2) return 'preallocated';
    return ratio >= 10 ? `${countText(Math.round(ratio))} times` : d3.format('+.1%')(ratio - 1);
}

function showStrategies() {
    const pool = data.views[0]?.pools.find(pool => pool.id === data.compared_pool);
    if (!pool) return;
    byId('strategies').hidden = false;
    if (!data.strategies.length)
        return byId('strategies')
            .append(element(
                'p.hint',
                `${
                    countText(data.compared_blocks,
                              'block')} were alive at once, which is too many to simulate for a page. `,
                element('code', 'gpumem tune'), ' compares the strategies.'));
    const floor = pool.peak_requested_bytes, recorded = pool.peak_reserved_bytes;
    const failed = data.views[0].ran_out;
    const rows = data.strategies.toSorted((a, b) => (b.outcome === 'ok') - (a.outcome === 'ok') ||
                                              a.peak_reserved_bytes - b.peak_reserved_bytes);
    // A pool that takes most of the GPU at its start must not dwarf the others.
    const usual = Math.max(recorded, floor, 1);
    const widest =
        Math.max(usual, ...rows.map(row => row.peak_reserved_bytes).filter(bytes => bytes < 2.5 * usual));
    const peakCells =
        (bytes, approximate) => [barCell(0.9 * bytes / widest, 0.9 * floor / widest),
                                 element('td.number', approximate && '≈ ', bytes && sizeText(bytes))];
    const nameCell = (name, remark) => element('td', element('b', name), element('small', remark));
    const measured = recorded &&
        element('tr.recorded',
                nameCell('as recorded', [pool.allocator, pool.settings].filter(Boolean).join(', ')),
                peakCells(recorded), element('td'), element('td'),
                failed ? element('td.error.toned', 'ran out of memory') : element('td'));
    const simulated =
        rows.map(row => element(row.outcome === 'ok' ? 'tr' : 'tr.error', nameCell(row.strategy, row.summary),
                                peakCells(row.peak_reserved_bytes, row.approximate),
                                element('td.number.faint', row.outcome === 'ok' && changeText(row, recorded)),
                                element('td.number', row.outcome && countText(row.driver_calls)),
                                outcomeOf(row, failed)));
    byId('strategies')
        .append(
            table(['Strategy', 'Peak reserved', '', '>Change', '>Driver calls', 'Outcome'],
                  [measured, ...simulated]),
            element(
                'p.hint',
                `Simulated for ${pool.title} on ${gpuName(data.views[0])}, each with its default settings`,
                pool.limit_bytes ? ` and the recorded limit of ${sizeText(pool.limit_bytes)}. ` : '. ',
                rows.some(row => row.approximate) &&
                    '≈ marks those that had to do without the older history, and may need more. ',
                `The dashed line is the floor: the ${sizeText(floor)} of requests that were live at once. `,
                failed && 'The trace shows only as much of the job as ran, so the whole job may need more. ',
                element('code', 'gpumem tune'), ' searches the settings too.'));
}
