// Joins the parts: which view is shown, and which moment is chosen.

class Explorer {
    constructor() {
        this.timeline = new Timeline(point => this.choose(momentNear(this.view, point)));
        this.flame = new Flame();
        this.addControls();
        this.addGroupings();
    }

    // Labels say more than lines do, where they know of most of the memory.
    addGroupings() {
        const groupings = [
            ['lines', 'Lines'], roles.length && ['roles', data.roles_inferred ? 'Roles, inferred' : 'Roles'],
            modules.length && ['modules', 'Modules']
        ].filter(Boolean);
        for (const node of document.querySelectorAll('.groupings')) {
            node.hidden = groupings.length < 2;
            node.append(
                ...groupings.map(([value, name]) => Object.assign(
                                     element('button', name), {value, onclick: () => this.group(value)})));
        }
        const mostlyKnown = report.roles.other < d3.sum(Object.values(report.roles)) / 2;
        this.group(mostlyKnown && !data.roles_inferred ? 'roles' : 'lines');
    }

    group(grouping) {
        this.grouping = grouping;
        this.flame.group(grouping);
        for (const button of document.querySelectorAll('.groupings button'))
            button.setAttribute('aria-pressed', button.value === grouping);
        if (!this.view?.moments.length) return;
        stackLayers(this.view, grouping);
        showLedger(this.view, 0, '');
        this.redraw();
    }

    addControls() {
        const {timeline} = this, select = byId('views'), axes = [...byId('axes').children];
        select.append(...data.views.map((view, number) => new Option(gpuName(view), number)));
        select.hidden = data.views.length < 2;
        if (select.hidden && data.rank_count > 1) byId('whose').textContent = `on ${gpuName(data.views[0])}`;
        select.onchange = () => this.open(Number(select.value));
        byId('zoom-in').onclick = () => timeline.zoomBy(2.5);
        byId('zoom-out').onclick = () => timeline.zoomBy(0.4);
        byId('zoom-all').onclick = () => timeline.zoomAll();
        byId('axes').onclick = ({target}) => {
            if (!axes.includes(target)) return;
            axes.forEach(button => button.setAttribute('aria-pressed', button === target));
            timeline.byTime = target.value === 'time';
            timeline.zoomAll();
        };
        addEventListener('keydown', event => {
            const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
            if (!step || event.altKey || event.metaKey || event.target === select ||
                !this.view?.moments.length)
                return;
            event.preventDefault();
            const moment = this.moment + step * (event.shiftKey ? 25 : 1);
            this.choose(Math.max(0, Math.min(moment, this.view.moments.length - 1)));
        });
    }

    // The moments that have names, the one to open on first.
    landmarks() {
        const {view} = this, fault = view.failures.find(failure => !failure.recovered);
        const [fullest] = view.pools.toSorted((a, b) => b.peak_requested_bytes - a.peak_requested_bytes);
        const failure = view.opening === 'failure' ? view.opening_event : fault?.event;
        return [
            ['chosen moment', view.opening === 'chosen moment' && view.opening_event],
            ['failure', failure],
            ['peak', view.peak_event],
            ['peak of requests', fullest?.peak_event !== view.peak_event && fullest?.peak_event],
            ['end', view.events.at(-1)],
        ].filter(([, event]) => event)
            .map(([name, event]) => ({name, moment: momentNear(view, pointAt(view, event))}));
    }

    async open(number) {
        const view = this.view = await loadView(number), empty = !view.events.length;
        byId('timeline').hidden = byId('flame').hidden = empty && data.views.length < 2;
        byId('segments').hidden = empty || !view.pools.length;
        byId('chart').hidden = byId('ledger').hidden = byId('flames').hidden = empty;
        byId('timeline-hint').textContent = empty ? 'No memory was used on this GPU.' : this.hint();
        byId('jumps').replaceChildren();
        if (empty) return;
        byId('axes').hidden = !view.timed;
        stackLayers(view, this.grouping);
        showLedger(view, 0, '');
        this.timeline.show(view);
        for (const {name, moment} of this.landmarks()) {
            const button = Object.assign(element('button', capital(name)), {value: moment});
            button.onclick = () => this.choose(moment);
            byId('jumps').append(button);
        }
        this.choose(this.landmarks()[0].moment);
    }

    hint() {
        const {view} = this;
        return [
            'Click to choose a moment, and step with ← and →. Scroll to zoom, and drag to pan.',
            data.stride > 1 && `Each point is the highest of ${countText(data.stride)} events.`,
            view.moments.length < view.events.length &&
                `A click goes to the nearest of ${
                    countText(
                        view.moments
                            .length)} moments that are kept in full; gpumem report --at adds any other.`,
            view.thin &&
                'In trimmed history, the peaks and failures are exact, and other points may be too low.',
            data.phases_thinned && 'The shortest NVTX ranges are left out.',
            data.gpu_count > data.views.length &&
                `${data.views.length} of the trace's ${countText(data.gpu_count)} GPUs can be shown.`,
            data.rank_count > data.gpu_count &&
                `This is ${data.trace}; each other trace makes a page of its own.`,
        ].filter(Boolean)
            .join(' ');
    }

    choose(moment) {
        const {view} = this, point = view.moments[this.moment = moment], event = view.events[point];
        const landmark = this.landmarks().find(landmark => landmark.moment === moment);
        const phase = view.phases.findLast(phase => phase.begin <= event && event <= phase.end);
        const when =
            [landmark && `at the ${landmark.name}`, whenText(view, point)].filter(Boolean).join(', ');
        const state = view.reel.seek(moment);
        this.timeline.choose(point);
        showLedger(view, point, when);
        this.flame.show(view, point, state);
        showSegments(view, point, state);
        for (const node of document.querySelectorAll('h2 .when'))
            node.textContent =
                `${when}${phase ? `, in ${phase.name}` : ''}${view.timed ? ` (event ${event})` : ''}`;
        for (const button of byId('jumps').children)
            button.setAttribute('aria-pressed', Number(button.value) === moment);
        d3.select('#chart')
            .attr('aria-valuemax', view.events.at(-1))
            .attr('aria-valuenow', event)
            .attr('aria-valuetext', when);
    }

    // Canvases do not follow a change of size or of colours by themselves.
    redraw() {
        if (!this.view?.moments.length) return;
        this.timeline.setScale();
        this.timeline.draw();
        this.choose(this.moment);
    }
}

const explorer = new Explorer();

async function main() {
    showSummary();
    showContents();
    showSteps();
    showStrategies();
    const dark = matchMedia('(prefers-color-scheme: dark)');
    const settings = document.documentElement.dataset;
    byId('theme').onclick = () => {
        settings.theme = (settings.theme ?? (dark.matches ? 'dark' : 'light')) === 'dark' ? 'light' : 'dark';
        explorer.redraw();
    };
    dark.onchange = onresize = () => explorer.redraw();
    if (data.views.length) await explorer.open(0);
}

const ready = main();
