// The page's side of the worker. It has one request under way at a time.

export class Cancelled extends Error {}

const compiled = fetch(new URL("cuready.wasm", import.meta.url))
  .then((response) => response.arrayBuffer())
  .then((bytes) => WebAssembly.compile(bytes))
  .catch((error) => {
    throw new Error(`cuready could not be loaded; reload the page, or use a newer browser (${error})`);
  });

export class Engine {
  /** @type {Worker | undefined} */
  #worker;
  /** Ends the request that is under way. @type {((error: Error) => void) | undefined} */
  #abandon;
  /** The files that the worker has read, or is reading. @type {File[]} */
  #files = [];
  #reading = Promise.resolve();
  /** The answer to the last question. @type {Promise<Answer[]> | undefined} */
  #answering;

  /** @returns {Promise<Catalogue>} */
  async catalogue() {
    const catalogue = await this.#ask({ kind: "catalogue" });
    this.#end(new Cancelled());
    return catalogue;
  }

  /**
   * Takes the place of any earlier question. If that was about the same files, they are not read again.
   * @param {File[]} files
   * @param {{ gpus: string[], driver: string | null }} machine
   * @param {(bytesRead: number) => void} onProgress
   * @returns {Promise<Answer[]>}
   */
  answer(files, machine, onProgress = () => {}) {
    if (files.length !== this.#files.length || files.some((file, at) => file !== this.#files[at])) {
      this.cancel();
      this.#files = files;
      const named = files.map(({ name, size }, index) => ({ index, name, size }));
      this.#reading = this.#ask({ kind: "read", files: named }, files, onProgress);
    }
    const reading = this.#reading;
    /** @type {Promise<Answer[]>} */
    const answering = Promise.allSettled([reading, this.#answering]).then(async () => {
      await reading;
      if (answering !== this.#answering) throw new Cancelled();
      return this.#ask({ kind: "judge", ...machine });
    });
    return (this.#answering = answering);
  }

  cancel() {
    if (this.#abandon) this.#end(new Cancelled());
  }

  /** The module never yields, so ending its worker is the only way to stop it. @param {Error} why */
  #end(why) {
    this.#worker?.terminate();
    this.#abandon?.(why);
    this.#worker = this.#abandon = undefined;
    this.#files = [];
  }

  /**
   * @param {object} request
   * @param {File[]} [files]
   * @param {(bytesRead: number) => void} [onProgress]
   * @returns {Promise<any>}
   */
  #ask(request, files, onProgress) {
    const worker = (this.#worker ??= new Worker(new URL("worker.js", import.meta.url)));
    return new Promise((resolve, reject) => {
      this.#abandon = reject;
      worker.onmessage = ({ data }) => {
        if ("bytesRead" in data) return onProgress?.(data.bytesRead);
        this.#abandon = undefined;
        if ("error" in data) reject(new Error(data.error));
        else resolve(data.value);
      };
      worker.onerror = (event) => {
        event.preventDefault();
        const words = "cuready stopped, perhaps for lack of memory; try the command instead";
        this.#end(new Error(`${words} (${event.message})`));
      };
      compiled.then(
        (module) => worker.postMessage({ module, request, files }),
        (error) => this.#end(error),
      );
    });
  }
}
