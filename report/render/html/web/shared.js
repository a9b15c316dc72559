// What every part of the page uses. Text from a trace enters the document only as text nodes.

const MIB = 2 ** 20;

function byId(id) {
    return document.getElementById(id);
}

// element('p.hint', 'text', child, ...). Children that are null, false or empty are left out.
function element(selector, ...children) {
    const [tag, ...classes] = selector.split('.');
    const node = document.createElement(tag);
    node.classList.add(...classes.filter(Boolean));
    node.append(...children.flat().filter(Boolean));
    return node;
}

function styled(node, styles) {
    for (const [property, value] of Object.entries(styles)) node.style.setProperty(property, value);
    return node;
}

function titled(node, title) {
    node.title = title;
    return node;
}

// As the text report writes it: "5.82 GiB".
function sizeText(bytes) {
    const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
    let value = Math.abs(bytes), unit = 0;
    for (; value >= 1024 && unit < units.length - 1; unit++) value /= 1024;
    const digits = Number.isInteger(value) || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    return `${bytes < 0 ? '−' : ''}${value.toFixed(digits)} ${units[unit]}`;
}

function countText(count, noun) {
    return count.toLocaleString('en-US') + (noun ? ` ${noun}${count === 1 ? '' : 's'}` : '');
}

// With enough digits to tell apart times that are `step` microseconds from each other.
function timeText(microseconds, step = 1e4) {
    const digits = Math.max(0, Math.min(6, Math.ceil(6 - Math.log10(Math.max(step, 1)))));
    if (microseconds < 6e8) return `${(microseconds / 1e6).toFixed(digits)} s`;
    const seconds = (microseconds % 6e7 / 1e6).toFixed(digits).padStart(digits ? digits + 3 : 2, '0');
    const minutes = String(Math.floor(microseconds / 6e7) % 60).padStart(2, '0');
    return `${Math.floor(microseconds / 3.6e9)}:${minutes}:${seconds}`;
}

function capital(text) {
    // "cuBLAS" and "train.py:12" keep their case.
    return /^[a-z]+( |$)/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

// A row of a list of bytes. `paint` names a colour of page.css, and `look` is 'hatched', 'hollow' or nothing.
function entry(name, bytes, paint, look = '') {
    const swatch = paint && styled(element(`span.swatch.${look}`), {'--paint': `var(--${paint})`});
    return element(`div.entry.${paint ? '' : 'group'}.${bytes ? '' : 'none'}`, swatch,
                   titled(element('span.name', shortName(name)), name),
                   element('span.number', sizeText(bytes)));
}

// Headings that start with '>' stand over numbers.
function table(headings, rows) {
    const cells = headings.map(text => element(text[0] === '>' ? 'th.number' : 'th', text.replace('>', '')));
    return element('div.panel.scrolls', element('table', element('tr', cells), rows));
}

// A table's cell with a bar, and perhaps a mark to compare it with. Both are shares of the cell's width.
function barCell(share, mark) {
    const bar = styled(element(share > 1 ? 'i.cut' : 'i'), {width: `${100 * Math.min(share, 1)}%`});
    return element('td.bar',
                   element('div.track', bar, mark && styled(element('u'), {left: `${100 * mark}%`})));
}

// Shows the lines that `describe` gives for the pointer's place over the node.
function addTip(node, describe) {
    const tip = byId('tip');
    node.addEventListener('pointerleave', () => tip.hidden = true);
    node.addEventListener('pointermove', event => {
        const box = node.getBoundingClientRect();
        const lines = describe(event.clientX - box.left, event.clientY - box.top, event.target) ?? [];
        tip.hidden = !lines.length;
        tip.replaceChildren(...lines.filter(Boolean).map(line => element('div', line)));
        const beside = (at, size, room) =>
            `${Math.max(0, at + size + 24 > room ? at - size - 14 : at + 14)}px`;
        styled(tip, {left: '0'});
        styled(tip, {
            left: beside(event.clientX, tip.offsetWidth, innerWidth),
            top: beside(event.clientY, tip.offsetHeight, innerHeight),
        });
    });
}

// Clears a canvas, sharp on any screen, and gives it the colours of page.css as they now are.
class Painter {
    constructor(canvas, width, height) {
        canvas.width = width * devicePixelRatio;
        canvas.height = height * devicePixelRatio;
        this.context = canvas.getContext('2d');
        this.context.scale(devicePixelRatio, devicePixelRatio);
        this.colours = new Map();
        this.hatches = new Map();
    }

    colour(paint) {
        if (!this.colours.has(paint)) {
            const probe = styled(byId('data'), {color: `var(--${paint})`});
            this.colours.set(paint, getComputedStyle(probe).color);
        }
        return this.colours.get(paint);
    }

    hatch(paint) {
        if (!this.hatches.has(paint)) {
            const tile = Object.assign(document.createElement('canvas'), {width: 5, height: 5});
            const context = tile.getContext('2d');
            context.fillStyle = this.colour(paint);
            context.globalAlpha = 0.16;
            context.fillRect(0, 0, 5, 5);
            context.globalAlpha = 0.75;
            for (let i = 0; i < 5; i++) context.fillRect(i, 4 - i, 1, 1);
            this.hatches.set(paint, this.context.createPattern(tile, 'repeat'));
        }
        return this.hatches.get(paint);
    }
}
