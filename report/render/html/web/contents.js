// The tables of the largest tensors and their holders, and of the program's failures and loops.

const MOST_TABLE_ROWS = 8;

function fillSection(id, headings, items, cellsOf) {
    if (!items.length) return;
    const rows = items.slice(0, MOST_TABLE_ROWS).map(item => element('tr', cellsOf(item)));
    byId(id).append(table(headings, rows));
    if (items.length > rows.length) byId(id).append(element('p.hint', 'The JSON report has more.'));
    byId(id).hidden = false;
}

function cell(text, remark) {
    return element('td', text, remark && element('small', remark));
}

function lineCell(place) {
    return titled(cell(place?.replace(/^[^\s(]*\//, ''), codeAt(place)), place ?? '');
}

function shapeText({shape, dtype}) {
    return [shape, dtype].filter(Boolean).join(' ');
}

function showContents() {
    const sizeCell = ({bytes}) => element('td.number', sizeText(bytes));
    const whole = d3.sum(Object.values(report.roles)), matters = ({bytes}) => bytes >= whole / 100;
    byId('tensors').querySelector('span').textContent = `at the ${data.views[0]?.opening}`;
    fillSection('tensors', ['>Size', 'Shape', 'Role', 'Module', 'Made at'], report.tensors.filter(matters),
                tensor => [sizeCell(tensor), cell(shapeText(tensor)), cell(tensor.role),
                           cell(tensor.module, tensor.operator), lineCell(tensor.location)]);
    fillSection(
        'holders', ['>Size', 'Holder', 'Kind', '>Tensors', 'Most made at'], report.holders.filter(matters),
        holder => [sizeCell(holder), cell(element('code', holder.name), holder.scope && `in ${holder.scope}`),
                   cell(holder.kind), element('td.number', countText(holder.tensors)),
                   lineCell(holder.location)]);
}

function showSteps() {
    const where = row => data.gpu_count > 1 && `on ${gpuName(row)}`;
    fillSection('failures', ['>Times', 'What failed', 'Line', 'Afterwards'], report.failures,
                failure => [element('td.number', countText(failure.count)),
                            cell(failure.kind === 'kernel' ? failure.status_name ?? 'a fault on the GPU' :
                                [failure.call ?? 'a request', failure.bytes && `${failure.count > 1 ? 'up to ' : ''}${sizeText(failure.bytes)}`].filter(Boolean).join(' for '), where(failure)),
                            lineCell(failure.location), cell(failure.went_on ? 'the job went on' : 'no step completed')]);
    fillSection('loops', ['Each turn is one', '>Turns in all', 'From'], report.loops,
                loop => [styled(cell(loop.unit, where(loop)), {'padding-left': `${20 * loop.depth}px`}),
                         element('td.number', countText(loop.turns)), lineCell(loop.location)]);
}
