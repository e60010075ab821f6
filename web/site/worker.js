// Runs the WebAssembly module, and lends it the user's files a block at a time.

const BLOCK_LEN = 1 << 20;
/** A wheel's small members are read in no order, and asking the browser for each would be slow. */
const KEPT_BLOCKS = 24;
const MS_BETWEEN_REPORTS = 80;
/** The index under which the module reads the request. */
const REQUEST = -1;
/** Only some browsers let a module wait for a promise. */
const CAN_WAIT = "Suspending" in WebAssembly;

/** @type {WebAssembly.Instance | undefined} */
let instance;
let request = new Uint8Array();
/** @type {Blob[]} */
let files = [];
/** The blocks at hand, the last one used at the end. @type {Map<string, Uint8Array<ArrayBuffer>>} */
const blocks = new Map();
/** The open stream, and the block that it gives next. @type {{ next: string, reader: ReadableStreamBYOBReader } | undefined} */
let stream;
/** @type {Set<string>} */
const everRead = new Set();
let bytesRead = 0;
let reportedAt = 0;

/** @param {number} index @param {number} start */
const keyOf = (index, start) => `${index} ${start}`;

/** @param {number} address @param {number} len */
function memory(address, len) {
  const { buffer } = /** @type {WebAssembly.Memory} */ (instance?.exports.memory);
  return new Uint8Array(buffer, address >>> 0, len);
}

/** Drops the oldest block if there are enough, and returns its memory. */
function makeRoom() {
  if (blocks.size < KEPT_BLOCKS) return undefined;
  const [[key, oldest]] = blocks;
  blocks.delete(key);
  return oldest.buffer;
}

/** This leaves no garbage, and the browser reads ahead while the module works. @param {number} index @param {number} start */
async function loadFromStream(index, start) {
  if (stream?.next !== keyOf(index, start)) {
    stream?.reader.cancel().catch(() => {});
    stream = { next: "", reader: files[index].slice(start).stream().getReader({ mode: "byob" }) };
  }
  let buffer = makeRoom() ?? new ArrayBuffer(BLOCK_LEN);
  let len = 0;
  while (len < BLOCK_LEN) {
    const { value, done } = await stream.reader.read(new Uint8Array(buffer, len));
    if (value) [buffer, len] = [value.buffer, len + value.length];
    if (done) break;
  }
  stream.next = keyOf(index, start + BLOCK_LEN);
  return new Uint8Array(buffer, 0, len);
}

/** @param {number} index @param {number} start */
function loadAtOnce(index, start) {
  makeRoom();
  return new Uint8Array(new FileReaderSync().readAsArrayBuffer(files[index].slice(start, start + BLOCK_LEN)));
}

/** Makes a block the last one used, and reports progress. @param {string} key @param {Uint8Array<ArrayBuffer>} block */
function keep(key, block) {
  blocks.delete(key);
  blocks.set(key, block);
  if (everRead.has(key)) return;
  everRead.add(key);
  bytesRead += block.length;
  if (performance.now() - reportedAt > MS_BETWEEN_REPORTS) {
    reportedAt = performance.now();
    postMessage({ bytesRead });
  }
}

/** @param {number} index @param {number} offset @param {number} address @param {number} len */
function readFile(index, offset, address, len) {
  /** @param {Uint8Array} bytes */
  const copy = (bytes) => {
    memory(address, len).set(bytes.subarray(0, len));
    return Math.min(len, bytes.length);
  };
  if (index === REQUEST) return copy(request.subarray(offset));
  const start = offset - (offset % BLOCK_LEN);
  /** @param {Uint8Array<ArrayBuffer>} block */
  const copyFrom = (block) => {
    keep(keyOf(index, start), block);
    return copy(block.subarray(offset - start));
  };
  const kept = blocks.get(keyOf(index, start));
  if (!kept && CAN_WAIT) return loadFromStream(index, start).then(copyFrom, () => -1);
  try {
    return copyFrom(kept ?? loadAtOnce(index, start));
  } catch {
    return -1;
  }
}

/** @param {number} address @param {number} len */
function sendReply(address, len) {
  postMessage(JSON.parse(new TextDecoder().decode(memory(address, len))));
}

/** The zip crate asks for wasm-bindgen's functions, which only its encryption would call. */
const refusing = new Proxy({}, { get: (_, name) => () => { throw new Error(`${String(name)} was called`); } });
const imports = {
  worker: { read_file: CAN_WAIT ? new WebAssembly.Suspending(readFile) : readFile, send_reply: sendReply },
  __wbindgen_placeholder__: refusing,
  __wbindgen_externref_xform__: refusing,
};

onmessage = ({ data }) => {
  instance ??= new WebAssembly.Instance(data.module, imports);
  if (data.files) {
    [files, stream, bytesRead] = [data.files, undefined, 0];
    blocks.clear();
    everRead.clear();
  }
  request = new TextEncoder().encode(JSON.stringify(data.request));
  const respond = /** @type {() => void} */ (instance.exports.respond);
  if (CAN_WAIT) WebAssembly.promising(respond)().catch(reportError);
  else respond();
};
