// The top of the page: the verdict, the checks, the findings and the ranks.

const report = data.report;
const MOST_EVIDENCE = 4;

// "out of memory by fragmentation: a request for ..." is a headline and its explanation.
function splitSummary(summary) {
    const colon = summary.indexOf(': ');
    return colon > 0 && colon < 110 ? [summary.slice(0, colon), summary.slice(colon + 2)] : [summary, ''];
}

function chooseVerdict() {
    const gravest = report.findings[0], checks = report.checks ?? [];
    const check = checks.find(check => check.outcome === report.verdict);
    const ofFinding = () => [gravest.severity, gravest.severity, ...splitSummary(gravest.summary)];
    if (gravest?.severity === 'error') return ofFinding();
    if (check && report.verdict !== 'passed')
        return [
            report.verdict, report.verdict,
            report.verdict === 'failed' ? 'A memory check failed' : 'A memory check could not be judged',
            check.summary
        ];
    if (gravest?.severity === 'warning') return ofFinding();
    if (!data.views.length) return ['note', 'nothing to show', 'No use of CUDA was recorded', ''];
    if (report.exit_status)
        return [
            'warning', `exit status ${report.exit_status}`,
            'The command failed, and no memory error was found', ''
        ];
    if (!report.complete)
        return ['warning', 'incomplete', 'No memory problem shows in what was recorded', ''];
    return ['fine', check ? 'passed' : 'healthy', 'No memory problem was found', ''];
}

function keyFigures() {
    const [view] = data.views, figures = [];
    if (!view) return figures;
    const add = (value, meaning) =>
        figures.push(element('div', element('b', value), element('span', meaning)));
    if (report.peak_process_bytes)
        add(sizeText(report.peak_process_bytes),
            `the process's peak${view.total_bytes ? `, of ${sizeText(view.total_bytes)}` : ''}`);
    if (report.peak_reserved_bytes) add(sizeText(report.peak_reserved_bytes), 'peak reserved');
    if (report.peak_requested_bytes) add(sizeText(report.peak_requested_bytes), 'peak requested');
    if (report.requests) add(countText(report.requests), 'requests');
    if (report.allocator)
        add(report.allocator, view.gpu_name ? `allocator, on ${view.gpu_name}` : 'allocator');
    return figures;
}

// What stands between backticks is code.
function prose(text) {
    return text.split(/`([^`]+)`/).map((part, i) => i % 2 ? element('code', part) : part);
}

function card(tone, summary, tag, body, open) {
    const head = element('summary', element('span.label', tone), element('span', prose(summary)),
                         element('code', tag));
    const node = element(`details.panel.card.${tone}.${body.length ? '' : 'bare'}`, head, body);
    node.open = open;
    return node;
}

function advice(word, sentences) {
    return sentences.map((text, i) => {
        // A sentence may end in a command or a call, which can then be copied whole.
        const [, words, code] =
            /^(|.*?: )((?:export |gpumem |\w+(?:\.|::)\w+[.:(]).*)$/.exec(text) ?? [, text];
        return element('div.advice', element('b', i ? 'or' : word),
                       element('span', prose(words), code && element('code', code)));
    });
}

function gpuName(row) {
    const process = row.rank !== null ? `rank ${row.rank}` : row.pid ? `process ${row.pid}` : null;
    return process ? `${process}, GPU ${row.gpu}` : `GPU ${row.gpu}`;
}

// Ranks often share their troubles, so those are told once.
function findingCards(headlined) {
    const alike = new Map(), many = data.rank_count > 1 || data.gpu_count > 1;
    for (const finding of report.findings) {
        const key = many ? `${finding.kind} ${finding.severity} ${finding.location}` : finding;
        alike.set(key, [...alike.get(key) ?? [], finding]);
    }
    return [...alike.values()].map((findings, number) => {
        const [finding] = findings, more = findings.length - 1;
        const where = many && `On ${gpuName(finding)}${more ? `, and on ${countText(more, 'other')}` : ''}.`;
        const phase = finding.phase && `During ${finding.phase}.`;
        const code = codeAt(finding.location), paragraph = text => element('p', prose(text));
        // The fixes must not sink beneath a long list.
        const shown = finding.evidence.length > MOST_EVIDENCE + 1 ? MOST_EVIDENCE : Infinity,
              rest = finding.evidence.slice(shown);
        const body = [
            code &&
                element('p', element('span.faint', `${shortName(finding.location)} `), element('code', code)),
            ...[where, phase, ...finding.evidence.slice(0, shown)].filter(Boolean).map(paragraph),
            rest.length && element('details.more', element('summary', 'More evidence'), rest.map(paragraph)),
            ...advice('fix', finding.fixes), ...advice('try', finding.replays)
        ].filter(Boolean);
        const title =
            finding.summary === headlined && body.length ? 'Why, and what to do' : capital(finding.summary);
        return card(finding.severity, title, finding.kind, body, finding.severity !== 'note' && number < 3);
    });
}

function checkCard(check) {
    const causes = check.causes.map(cause => element('p.aligned', cause.text));
    const remarks = check.remarks.map(text => element('p', prose(text)));
    return card(check.outcome, capital(check.summary), check.check, [...causes, ...remarks], true);
}

function showRanks() {
    const peakOf = rank => rank.peak_process_bytes ?? rank.peak_reserved_bytes;
    const highest = d3.max(report.ranks, peakOf) || 1, median = d3.median(report.ranks, peakOf);
    const rows = report.ranks.map((rank, index) => {
        const tone = index === report.first_failure?.rank_index ? 'error'
            : index === report.outlier?.rank_index              ? 'warning'
                                                                : '';
        const sizes = [rank.peak_process_bytes, rank.peak_reserved_bytes, rank.peak_requested_bytes];
        return element(`tr.${tone}`, titled(element('td', rank.name), rank.trace),
                       element('td.faint', rank.host), barCell(peakOf(rank) / highest, median / highest),
                       sizes.map(bytes => element('td.number', bytes === null ? '' : sizeText(bytes))),
                       element(tone ? 'td.toned' : 'td', rank.status));
    });
    const remarks =
        [report.first_failure, report.outlier].filter(Boolean).map(row => `${capital(row.summary)}.`);
    if (data.rank_count > rows.length)
        remarks.push(`${countText(data.rank_count - rows.length)} more are in the JSON report.`);
    byId('ranks').append(
        table(['', 'Host', 'Peak, against the median', '>Process', '>Reserved', '>Requested', 'Status'],
              rows),
        element('p.hint', remarks.join(' ')));
    byId('ranks').hidden = false;
}

function showSummary() {
    const [tone, label, sentence, lede] = chooseVerdict();
    // The finding's card then has the whole paths.
    const headline = sentence.replace(/(?<=^| )\S*\/(?=[^\s/]+:\d)/g, '');
    document.title = `${data.trace} · gpumem`;
    titled(byId('command'), report.command ?? '').textContent = report.command || data.trace;
    byId('verdict').classList.add(tone);
    byId('verdict').append(element('div.label', label), element('h1', capital(headline)),
                           element('p.lede', capital(lede)),
                           ...(report.warnings ?? []).map(text => element('p.warning.toned', capital(text))),
                           element('div.figures', keyFigures()));
    byId('checks').append(...(report.checks ?? []).map(checkCard));
    byId('checks').hidden = !report.checks?.length;
    if (report.checks?.length && report.findings.length) byId('findings').append(element('h2', 'Findings'));
    const notes = [...new Set(report.notes)].filter(text => !report.warnings?.includes(text));
    if (data.finding_count > report.findings.length)
        notes.push(
            `${countText(data.finding_count - report.findings.length)} more findings are in the JSON report`);
    byId('findings')
        .append(...findingCards([headline, lede].filter(Boolean).join(': ')),
                ...notes.map(text => card('note', capital(text), '', [], false)));
    if (report.ranks?.length > 1) showRanks();
    byId('colophon').textContent =
        `Made by gpumem ${data.version} from ${data.trace}, which has ${countText(data.events, 'event')}.`;
}
