// The foot of the page: what the figures rest on, and what limits them.

/** @param {Coverage} range @param {number} step its own, in a comparison */
function tracedText(range, step) {
  const lost = `${range.lost > 0 ? withCommas(range.lost) : 'none'} lost.`;
  if (data.measure.name !== 'waits') return `${countOf(range.samples, data.measure.noun)}: ${lost}`;
  const all = new Weights(NOTHING_CHOSEN, data.comparing ? [step, step] : stepsIn(data, null));
  return `${occurrences(all.samples, all.nodeQueued[0])}: ${lost}`;
}

/** @param {Coverage} range @param {number} step */
function limitsOf(range, step) {
  const missing = (range.to - range.from) / 1000 - range.seconds;
  const sampling = !data.sampled ? [tracedText(range, step)] : [
    `${countOf(range.samples, 'sample')} of ${range.event || 'nothing'} at ${range.rate}: ` +
      `${range.scoped ? '' : `${withCommas(range.idle)} idle, `}` +
      `${range.lost > 0 ? withCommas(range.lost) : 'none'} lost.`,
    range.unseen > 10 + range.samples / 50 &&
      `The kernel withheld up to ${withCommas(range.unseen)} more.`,
    range.interruptsOff,
    range.leftOut,
  ];
  // The views of `kheat web` may read roll-ups where history still has more.
  const {dropped} = data.comparing ? range : overview.coverage;
  return [
    ...sampling,
    ...range.bounds,
    // A range that ends within a window has all of that window, or none.
    missing > Math.max(1, range.resolution) &&
      `${duration(missing)} of the range has no data; figures are for the rest.`,
    range.scoped && 'Only one process tree was recorded.',
    range.kernelHidden && 'The kernel hid its addresses, so its code is [unknown].',
    range.steal > 0.02 && `The hypervisor kept ${percent(range.steal)} of a CPU from this machine.`,
    dropped.length > 0 && !data.comparing && `History this old keeps no ${dropped.join(' or ')}.`,
  ].filter(Boolean).join(' ');
}

function drawLimits() {
  const sides = data.comparing ? ['Before: ', 'After: '] : [''];
  byId('limits').replaceChildren(
    ...data.coverages.map((range, i) => make('p', {}, sides[i] + limitsOf(range, i))),
    make('p', {},
         data.dropped.length > 0 &&
           `To keep this page small, ${data.dropped.join(' and ')} are not told apart. `,
         data.measure.time && `100% is ${wholeText()}. `,
         'Self is what falls in the code itself, and total is all with it anywhere on ' +
         'the stack. Charged is a module’s own code and the core kernel work that it asks for.'),
    make('p', {}, `Keys: 1 to ${viewNames().length} choose a view, / searches, n and N go to its hits, ` +
                  'Esc lets go. In the timeline, the flame graph and the trees, the arrows move and ' +
                  'Enter chooses. ', `Made by kheat ${data.version}.`));
}
