// Zooming and searching in the flame graph that daemon/export/svg/svg.cpp draws. The picture is
// whole without this.
{
  const MARGIN = 10;
  const WIDTH = 1180;
  const LETTER_WIDTH = 7.3;
  const HINT = 'Click a frame to zoom. Click here, or press /, to search.';

  const boxes = [...document.querySelectorAll('#flames > g')].map((group) => {
    const [title, rect, text] = group.children;
    /** @param {string} name */
    const number = (name) => Number(rect.getAttribute(name));
    const [name, details] = (title.textContent ?? '').split('\n');
    const module = details.match(/^in (.*), [\d.]+% of this graph/)?.[1] ?? '';
    return {group, rect, text, name, module, x: number('x'), y: number('y'), width: number('width')};
  });
  const status = /** @type {Element} */ (document.getElementById('search'));

  /** @param {typeof boxes[0]} chosen */
  const zoom = (chosen) => {
    const scale = WIDTH / chosen.width;
    for (const box of boxes) {
      const isCaller = box.y < chosen.y;
      const [inner, outer] = isCaller ? [chosen, box] : [box, chosen];
      const middle = inner.x + inner.width / 2;
      const shown = outer.x <= middle && middle < outer.x + outer.width;
      box.group.setAttribute('display', shown ? 'inline' : 'none');
      if (!shown) continue;
      const x = MARGIN + (isCaller ? 0 : (box.x - chosen.x) * scale);
      const width = isCaller ? WIDTH : box.width * scale;
      box.rect.setAttribute('x', String(x));
      box.rect.setAttribute('width', String(width));
      box.text.setAttribute('x', String(x + 3));
      const room = Math.floor((width - 6) / LETTER_WIDTH);
      const letters = [...box.name];
      const label = letters.length > room ? `${letters.slice(0, room - 1).join('')}…` : box.name;
      box.text.textContent = room < 3 ? '' : label;
    }
  };

  /** @param {string} typed */
  const search = (typed) => {
    const wanted = typed.toLowerCase();
    let covered = 0;
    let reached = 0;
    // Boxes come depth first, so one that starts before `reached` lies on another that was found.
    for (const box of boxes) {
      const found = wanted !== '' && `${box.name}\n${box.module}`.toLowerCase().includes(wanted);
      box.group.classList.toggle('found', found);
      if (!found || box.x + box.width / 2 < reached) continue;
      covered += box.width;
      reached = box.x + box.width;
    }
    const share = (100 * covered / WIDTH).toFixed(1);
    status.textContent = wanted === '' ? HINT : `“${typed}” is in ${share}% of this graph. Esc clears.`;
  };
  const ask = () => search(prompt('A part of the name of a function or a module:') ?? '');

  for (const box of boxes) box.group.addEventListener('click', () => zoom(box));
  status.addEventListener('click', ask);
  document.addEventListener('keydown', (event) => {
    if (event.key === '/') {
      event.preventDefault();
      ask();
    } else if (event.key === 'Escape') {
      zoom(boxes[0]);
      search('');
    }
  });
  search('');
}
