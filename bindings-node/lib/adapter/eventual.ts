/** Waiting only where there is something to wait for. Most callbacks answer at once, and an `await` is dear. */

export type Eventual<T> = T | Promise<T>

/** Gives `next` the value: now, unless it is a promise or the like. */
export function after<T, U>(value: T | PromiseLike<T>, next: (value: T) => Eventual<U>): Eventual<U> {
  const isPending = typeof (value as PromiseLike<T> | undefined)?.then === 'function'
  return isPending ? Promise.resolve(value).then(next) : next(value as T)
}
