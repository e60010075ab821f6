// What the module's replies hold. docs/schema.json describes the whole report.

type Verdicts = Record<string, string>;

interface Finding {
  cause: string;
  severity: string;
  confidence: string;
  summary: string;
  evidence: string[];
  fixes: { text: string; command?: string }[];
  alternative?: boolean;
}

interface ScannedFile {
  path: string;
  bytes: Record<string, number>;
  verdicts: Verdicts;
}

interface CureadyReport {
  findings: Finding[];
  files: ScannedFile[];
  targets: { target: string; verdicts: Verdicts }[];
  errors: { path: string; message: string }[];
  logs?: { name: string }[];
  host?: object;
}

interface Excerpt {
  name: string;
  prefix: string;
  lines: { number: number; text: string; is_quoted: boolean }[];
}

interface Answer {
  command: string;
  json: string;
  conclusion: string | null;
  is_good: boolean;
  understood: string[];
  excerpts: Excerpt[];
  columns: [name: string, capability: string][];
  overview: CureadyReport | null;
}

interface Catalogue {
  version: string;
  gpus: string[];
  drivers: { branch: number; cuda: string | null }[];
  pages: Record<string, string>;
}

/** Only workers have this. */
declare class FileReaderSync {
  readAsArrayBuffer(blob: Blob): ArrayBuffer;
}

/** JavaScript Promise Integration. */
declare namespace WebAssembly {
  const Suspending: new (work: Function) => Function;
  function promising(work: Function): () => Promise<void>;
}
