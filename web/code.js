// The annotated code of the hottest functions.

/** The function of each listing. */
const listingFunctions = data.listings.map(({module, kind, name}) => data.functionNames.findIndex(
  (each, fn) => each === name && !data.inlined.includes(fn) &&
                data.modules[data.functionModules[fn]].name === module &&
                data.modules[data.functionModules[fn]].kind === kind));

/** @param {number} fn @param {Chosen} chosen */
function samplesByOffset(fn, chosen) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  eachCell(chosen, (each) => {
    if (data.nodeFunctions[cellNodes[each]] !== fn) return;
    const offset = data.cellOffsets[each];
    counts.set(offset, (counts.get(offset) ?? 0) + data.cellSamples[each]);
  });
  return counts;
}

/**
 * The samples of each instruction in the selection. Null unless the cells give exactly the
 * listing's own counts: otherwise they have lost their offsets, or mix two builds of the function.
 * @param {Listing} listing @param {number} fn
 */
function selectedSamples({instructions}, fn) {
  const whole = samplesByOffset(fn, {...NOTHING_CHOSEN, span: comparing ? [1, 1] : null});
  if (instructions.some(({offset, samples}) => (whole.get(offset) ?? 0) !== samples)) return null;
  const counts = samplesByOffset(fn, weights.now.chosen);
  return instructions.map(({offset}) => counts.get(offset) ?? 0);
}

/** @param {Listing} listing @param {number} fn */
function listingCard(listing, fn) {
  const selected = selectedSamples(listing, fn);
  const counts = selected ?? listing.instructions.map(({samples}) => samples);
  const sum = counts.reduce((all, count) => all + count, 0);
  const most = counts.reduce((highest, count) => Math.max(highest, count), 0);
  const lines = listing.instructions.flatMap(({offset, text, source, version, skipped}, i) => {
    const previous = listing.instructions[i - 1];
    /** @type {[unknown, string, string][]} */
    const remarks = [
      [previous && previous.version !== version, 'faint', 'Another build of this function'],
      [skipped > 0, 'faint', `… ${countOf(skipped, 'instruction')} …`],
      [source !== '' && source !== previous?.source, 'source', source],
    ];
    const line = make('tr', {class: counts[i] === most && most > 0 ? 'current' : ''},
      shareCell(counts[i] > 0 ? percent(counts[i] / sum) : '', counts[i] / most),
      make('td', {class: 'figure faint'}, counts[i] > 0 && withCommas(counts[i])),
      make('td', {class: 'figure faint code'}, offset >= 0 && offset.toString(16)),
      make('td', {class: 'code', title: text}, text));
    return [...remarks.filter(([applies]) => applies).map(([, style, words]) => make(
      'tr', {class: style}, cell(), cell(), cell(), make('td', {class: 'code', title: words}, words))),
            line];
  });
  const shown = table([['Share', 'figure'], ['Samples', 'figure'], ['Offset', 'figure'],
                       ['Instruction']], lines);
  shown.className = 'instructions';
  const element = card(`${listing.name} in ${listing.module}`, remark(listing.note),
    selected === null && remark('These counts are for the whole report, whatever is selected.'),
    lines.length > 0 && shown);
  element.tabIndex = 0;
  return element;
}

/** @param {HTMLElement} into */
function drawCode(into) {
  if (data.listings.length === 0) {
    into.append(card('', remark('No function in this report has code to show.')));
    return;
  }
  const index = Math.max(0, listingFunctions.indexOf(state.focus ?? 0));
  const list = table([['Self', 'figure'], ['Function']], data.listings.map(({name}, i) => make(
    'tr', {class: i === index ? 'current' : ''},
    coresCell(weights.now.functionSelf[listingFunctions[i]] ?? 0),
    cell(button({class: 'link code', title: name}, () => update({focus: listingFunctions[i]}), name)))));
  const listing = listingCard(data.listings[index], listingFunctions[index]);
  into.append(make('div', {class: 'listing'}, card('Hottest functions', list), listing));
  const hottest = listing.querySelector('.current');
  if (hottest) {
    const below = hottest.getBoundingClientRect().top - listing.getBoundingClientRect().top;
    if (below > listing.clientHeight - 60) listing.scrollTop = below - listing.clientHeight / 2;
  }
}
