// The offline report: all its data is in the page, which applies the selection itself.

/** @param {number} fn */
const listingInReport = (fn) => data.listings.find(({module, kind, name}) =>
  name === data.functionNames[fn] && keyOfPlace(fn) === `${kind}:${module}:${name}`);

/** @param {number} fn @param {Chosen} chosen @param {[number, number]} steps */
function samplesByOffset(fn, chosen, steps) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  eachCell(data, chosen, steps, (each) => {
    if (data.nodeFunctions[data.cellNodes[each]] !== fn) return;
    const offset = data.cellOffsets[each];
    counts.set(offset, (counts.get(offset) ?? 0) + data.cellSamples[each]);
  });
  return counts;
}

/**
 * The listing with the samples that are selected. That needs the cells to give exactly its own counts:
 * otherwise they have lost their offsets, or mix two builds of the function.
 * @param {Listing} listing
 * @param {number} fn
 * @returns {Listing}
 */
function selectedListing(listing, fn) {
  if (isWholeShown()) return listing;
  const whole = samplesByOffset(fn, NOTHING_CHOSEN, data.comparing ? [1, 1] : stepsIn(data, null));
  if (listing.instructions.some(({offset, samples}) => (whole.get(offset) ?? 0) !== samples)) {
    return {...listing, note: `${listing.note} These counts are for the whole report, whatever is selected.`};
  }
  const counts = samplesByOffset(fn, weights.now.chosen, weights.now.steps);
  return {...listing, instructions: listing.instructions.map(
    (instruction) => ({...instruction, samples: counts.get(instruction.offset) ?? 0}))};
}

/** @type {Source} */
const REPORT_FILE = {
  follow: () => keepingFocus(() => {
    drawSelection();
    if (!data.comparing) drawTimeline();
    drawProfile();
  }),
  goTo({from, to}, changes) {
    // The steps that it touches, however short it is.
    const steps = data.steps.filter((step, i) =>
      (step.to > from || i === data.steps.length - 1) && (step.from < Math.max(to, from + 1) || i === 0));
    update({...changes, span: {from: steps[0].from, to: steps[steps.length - 1].to}});
  },
  drag: (span, click) => update({span: click && state.span ? null : span}),
  dragHint: () => 'Drag to select a span.',
  spans: () => (state.span ? [['', state.span]] : []),
  hasLanes: (dimension) => dimension === 'module' ||
    Array.prototype.some.call(data.columns[dimension].cells, (number) => number >= 0),
  // Only samples have the addresses of instructions.
  hasCode: (fn) => (fn === undefined ? data.sampled : listingInReport(fn) !== undefined),
  listingOf(fn) {
    const listing = listingInReport(fn);
    return listing ? selectedListing(listing, fn) : 'This report does not hold its code.';
  },
};

data = overview = reportOf(JSON.parse(byId('data').textContent ?? ''));
colourCostliest(data);
drawHeader(data);
startPage(REPORT_FILE);
