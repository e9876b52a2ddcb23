import { FairCache } from '../fair-cache.ts';

/** Short-lived text under an unguessable token. When there is too much, whoever holds the most loses their oldest. */
export interface Links {
  /** False where the text is larger than its owner's share. */
  put(token: string, text: string, owner: string, ttlMs: number): Promise<boolean>;
  get(token: string): Promise<string | undefined>;
}

export const MAX_LINKS_SIZE = 128 * 2 ** 20;

/** With about what it takes to keep an entry, however short. */
export function linkSize(text: string): number {
  return Buffer.byteLength(text) + 500;
}

export class LocalLinks implements Links {
  readonly #links = new FairCache<string>({ maxSize: MAX_LINKS_SIZE });

  async put(token: string, text: string, owner: string, ttlMs: number): Promise<boolean> {
    return this.#links.add(token, text, { owner, size: linkSize(text), ttlMs });
  }

  async get(token: string): Promise<string | undefined> {
    return this.#links.get(token);
  }
}
