/** The base of all Ratewell's errors. A refusal is a decision, never an error. */
export class RatewellError extends Error {
  /** Whether the same call may succeed later, as after an outage or a timeout. False if a person must act first. */
  readonly isTransient: boolean

  constructor(message: string, options?: { cause?: unknown; isTransient?: boolean }) {
    super(message, options)
    this.isTransient = options?.isTransient ?? false
    // Each class spells its name out, since a minifier renames classes.
    this.name = 'RatewellError'
  }
}

/** A config or an argument is invalid. */
export class ConfigError extends RatewellError {
  override name = 'ConfigError'
}
/** The store could not answer. */
export class StoreError extends RatewellError {
  override name = 'StoreError'
}
/** The store's answer made no sense. */
export class UnknownCode extends StoreError {
  override name = 'UnknownCode'
}
/** The caller's deadline passed, or would pass before the wait is over. */
export class DeadlineExceeded extends RatewellError {
  override name = 'DeadlineExceeded'
}
/** The caller aborted. */
export class Cancelled extends RatewellError {
  override name = 'Cancelled'
}

const classes = new Map(
  Object.entries({ Config: ConfigError, Store: StoreError, UnknownCode, DeadlineExceeded, Cancelled }),
)

/** @internal What the addon threw, as the class of its kind. */
export function typed(error: unknown): unknown {
  const { code, message } = error as { code: string; message: string }
  const [kind, isTransient] = String(code).split(' ')
  const Class = classes.get(kind)
  return Class ? new Class(message, { isTransient: isTransient === 'true' }) : error
}

/** @internal */
export function aborted({ reason }: AbortSignal): RatewellError {
  return reason?.name === 'TimeoutError'
    ? new DeadlineExceeded("the call's deadline passed", { cause: reason, isTransient: true })
    : new Cancelled('the call was cancelled', { cause: reason })
}
