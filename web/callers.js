// Every function, and for one of them its callers and callees. A recursive stack counts once, at
// its outermost call, so each list adds up to the function's total.

/** @param {string} title @param {number[]} nodes @param {(node: number) => number} keyOf a place */
function neighboursCard(title, nodes, keyOf) {
  const branches = heaviestFirst(grouped(nodes, keyOf).map(([place, group]) => ({
    place,
    total: (side) => group.reduce((sum, node) => sum + side.total[node], 0),
    self: 0,
    branches: () => [],
  })));
  return tableCard(
    title, [...figureHeadings('Total'), ['Function'], ['Module', 'narrow']], branches, 10,
    ({place, total}) => (place === 0
      ? row(...figureCells(total), make('td', {class: 'faint'}, 'the start of the stack'), cell())
      : row(...figureCells(total), cell(functionLink(place)),
            moduleCell(homeOf(functionAt(place))))));
}

/** @param {number} fn */
function focusCard(fn) {
  const {now} = weights;
  return card('', make('div', {class: 'bar'},
    make('h2', {class: 'code', tabindex: '-1', 'data-home': ''}, titleOf(fn, true)),
    make('span', {class: 'faint'},
         `in ${moduleName(homeOf(fn))}: self ${cost(now.functionSelf[fn])}, ` +
         `total ${cost(now.functionTotal[fn])}`),
    make('div', {class: 'group'}, source.hasCode(fn) &&
         button({}, () => update({view: 'code', focus: keyOfPlace(fn), search: ''}), 'Code'))));
}

/**
 * The function that the reader has chosen, unless a search leads elsewhere; or else the first.
 * @param {number[]} listed
 * @returns {number | undefined}
 */
function focusAmong(listed) {
  const chosen = functionWithKey(state.focus);
  return chosen !== undefined && (foundFunctions()?.[chosen] ?? true) ? chosen : listed[0];
}

/**
 * Says so if another function is shown than the one that was chosen, unless a search leads there.
 * @param {number} shown
 * @param {string} lack what is true of the chosen one
 */
const otherThanChosen = (shown, lack) =>
  state.focus !== null && state.search === '' && keyOfPlace(shown) !== state.focus &&
  card('', remark(`${state.focus} ${lack} here, so the hottest function is shown.`));

/** @param {HTMLElement} into */
function drawCallers(into) {
  const {comparing, nodeFunctions, nodeParents, outermost} = data;
  const found = foundFunctions();
  const self = weights.now.functionSelf;
  const listed = rankedBy((side) => side.functionTotal).filter((fn) => found?.[fn] ?? true);
  if (!comparing) listed.sort((a, b) => self[b] - self[a]);
  const focus = focusAmong(listed);
  const selfHeading = comparing ? [] : [['Self', 'figure']];
  const list = tableCard(
    comparing ? 'Functions, by total' : 'Functions',
    [...selfHeading, ...figureHeadings('Total'), ['Function'], ['Module', 'narrow']], listed, 22,
    (fn) => make('tr', {class: fn === focus ? 'current' : ''}, !comparing && coresCell(self[fn]),
                 ...figureCells((side) => side.functionTotal[fn]), cell(functionLink(fn)),
                 moduleCell(homeOf(fn))));
  if (focus === undefined) {
    into.append(list);
    return;
  }
  const calls = nodesWhere((node) => nodeFunctions[node] === focus && outermost[node] === 1);
  into.append(make('div', {class: 'columns leads-right'}, list, make('div', {},
    otherThanChosen(focus, 'is on no stack'), focusCard(focus),
    neighboursCard('Callers', calls, (node) => placeOf(nodeParents[node])),
    data.scripts[focus] && !comparing && neighboursCard('Lines', calls, placeOf),
    neighboursCard('Callees', calls.flatMap(childrenOf), (node) => nodeFunctions[node]))));
}
