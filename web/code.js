// A function's samples, by instruction or by line.

/** @param {Listing} listing */
function listingCard(listing) {
  const counts = listing.instructions.map(({samples}) => samples);
  const sum = counts.reduce((all, count) => all + count, 0);
  const most = counts.reduce((highest, count) => Math.max(highest, count), 0);
  const lines = listing.instructions.flatMap(({offset, text, source: place, version, skipped}, i) => {
    const previous = listing.instructions[i - 1];
    /** @type {[unknown, string, string][]} */
    const remarks = [
      [previous && previous.version !== version, 'faint', 'Another build of this function'],
      [skipped > 0, 'faint', `… ${countOf(skipped, 'instruction')} …`],
      [text !== '' && place !== '' && place !== previous?.source, 'source', place],
    ];
    const line = make('tr', {class: counts[i] === most && most > 0 ? 'current' : ''},
      shareCell(counts[i] > 0 ? percent(counts[i] / sum) : '', counts[i] / most),
      make('td', {class: 'figure faint'}, counts[i] > 0 && withCommas(counts[i])),
      make('td', {class: 'figure faint code'}, offset >= 0 && offset.toString(16)),
      make('td', {class: 'code', title: text || place}, text || place));
    return [...remarks.filter(([applies]) => applies).map(([, style, words]) => make(
      'tr', {class: style}, cell(), cell(), cell(), make('td', {class: 'code', title: words}, words))),
            line];
  });
  const shown = table([['Share', 'figure'], ['Samples', 'figure'], ['Offset', 'figure'],
                       [listing.instructions.some(({offset}) => offset >= 0) ? 'Instruction' : 'Line']], lines);
  shown.className = 'instructions';
  return card(`${listing.name} in ${listing.module}`, remark(listing.note),
              data.windowsRead > 0 && remark('These counts are estimates.'), lines.length > 0 && shown);
}

/** Where the reader has scrolled to in the listing of one function. */
let listingScroll = {key: '', top: 0};

/** @param {HTMLElement} listing @param {string} key */
function scrollListing(listing, key) {
  const hottest = listing.querySelector('.current');
  if (hottest === null) return;
  const below = hottest.getBoundingClientRect().top - listing.getBoundingClientRect().top;
  if (listingScroll.key !== key) {
    listingScroll = {key, top: below > listing.clientHeight - 60 ? below - listing.clientHeight / 2 : 0};
  }
  listing.scrollTop = listingScroll.top;
  listing.addEventListener('scroll', () => listing.isConnected && (listingScroll.top = listing.scrollTop));
}

/** @param {HTMLElement} into */
function drawCode(into) {
  const found = foundFunctions();
  const self = weights.now.functionSelf;
  const listed = ranked(self).filter((fn) => source.hasCode(fn) && (found?.[fn] ?? true));
  const chosen = focusAmong(listed);
  const focus = chosen !== undefined && listed.includes(chosen) ? chosen : listed[0];
  if (focus === undefined) {
    into.append(card('', remark('No function that ran here has code to show.')));
    return;
  }
  const list = tableCard('Hottest functions', [['Self', 'figure'], ['Function']], listed, 22, (fn) => make(
    'tr', {class: fn === focus ? 'current' : ''}, coresCell(self[fn]),
    cell(functionLink(fn, () => update({focus: keyOfPlace(fn)})))));
  const listing = source.listingOf(focus);
  const shown = typeof listing === 'string' ? card(titleOf(focus), ...listing.split('\n').map(remark))
                                            : listingCard(listing);
  shown.tabIndex = 0;
  Object.assign(shown.dataset, {home: '', key: 'listing'});
  into.append(otherThanChosen(focus, 'has no code with samples') || '', make('div', {class: 'listing'}, list, shown));
  scrollListing(shown, keyOfPlace(focus));
}
