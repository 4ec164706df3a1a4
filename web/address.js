// The state in the page's address, after "#": the view, and then whatever differs from the first
// state. As in "#flame?module=module:xfs&search=lock".

const HASH_LENGTH = 5;

/**
 * Stands for a long name among a few thousand others. FNV-1a.
 * @param {string} text
 */
function shortHash(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return (hash >>> 0).toString(36).padStart(HASH_LENGTH, '0').slice(-HASH_LENGTH);
}

/** @param {string} text */
const hashesIn = (text) => text.match(new RegExp(`.{${HASH_LENGTH}}`, 'g')) ?? [];

/**
 * How a value is written as parameters of one name, and read back. What cannot be read is undefined.
 * @template Value
 * @typedef {{write: (value: Value) => string[], read: (texts: string[]) => Value | undefined}} Spelling
 */

/** @type {Spelling<string | null>} */
const AS_TEXT = {write: (text) => [text ?? ''], read: ([text]) => text};
/** @type {Spelling<boolean>} */
const AS_FLAG = {write: () => ['yes'], read: () => true};
/** @type {Spelling<number>} */
const AS_COUNT = {write: (count) => [String(count)],
                  read: ([text]) => (/^\d{1,12}$/.test(text) ? Number(text) : undefined)};
/** @type {Spelling<Span | null>} */
const AS_SPAN = {
  write: (span) => [[span?.from, span?.to].map(
    (moment) => new Date(moment ?? 0).toISOString().replace('.000', '')).join('..')],
  read([text]) {
    // The page's times are in UTC, so those without a zone are too.
    const [from, to] = text.split('..').map(
      (moment) => Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(moment) || !moment.includes(':') ? moment : `${moment}Z`));
    return from < to ? {from, to} : undefined;
  },
};

/** @type {{[Field in Exclude<keyof State, 'view'>]: [string, Spelling<any>]}} */
const ADDRESS_FIELDS = {
  range: ['range', AS_SPAN],
  live: ['live', AS_COUNT],
  span: ['span', AS_SPAN],
  comparing: ['compare', AS_FLAG],
  before: ['before', AS_SPAN],
  after: ['after', AS_SPAN],
  options: ['option', {write: (words) => words, read: (words) => words}],
  exact: ['exact', AS_FLAG],
  module: ['module', AS_TEXT],
  subsystem: ['subsystem', AS_TEXT],
  syscall: ['syscall', AS_TEXT],
  process: ['process', AS_TEXT],
  thread: ['thread', AS_TEXT],
  cpu: ['cpu', AS_TEXT],
  host: ['host', AS_TEXT],
  lanes: ['lanes', {...AS_TEXT, read: ([text]) => LANE_KINDS.find(([kind]) => kind === text)?.[0]}],
  moreLanes: ['more-lanes', AS_COUNT],
  search: ['search', AS_TEXT],
  focus: ['function', AS_TEXT],
  side: ['side', AS_TEXT],
  zoom: ['zoom', AS_TEXT],
  flipped: ['branches', {write: (hashes) => [hashes.join('')], read: ([text]) => hashesIn(text)}],
};

const addressFields = () => /** @type {[Exclude<keyof State, 'view'>, [string, Spelling<any>]][]} */ (
  Object.entries(ADDRESS_FIELDS));

/** @param {boolean} isStep whether Back returns to the address before */
function writeAddress(isStep) {
  const parameters = new URLSearchParams(addressFields()
    .filter(([field]) => JSON.stringify(state[field]) !== JSON.stringify(FIRST_STATE[field]))
    .flatMap(([field, [name, {write}]]) => write(state[field]).map((text) => [name, text])));
  const query = parameters.toString().replace(/%3A/g, ':').replace(/%2F/g, '/');
  const address = `#${state.view}${query && '?'}${query}`;
  if (address === (location.hash || '#')) return;
  history[isStep ? 'pushState' : 'replaceState'](null, '', address);
}

function readAddress() {
  const [view, ...rest] = location.hash.slice(1).split('?');
  const parameters = new URLSearchParams(rest.join('?'));
  Object.assign(state, FIRST_STATE, {view}, ...addressFields().map(([field, [name, {read}]]) => {
    const value = parameters.has(name) ? read(parameters.getAll(name)) : undefined;
    return value === undefined ? {} : {[field]: value};
  }));
}
