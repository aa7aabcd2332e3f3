import { addon } from './index'

/** Such as `console`, pino or winston. Levels that it lacks are dropped. */
export type Logger = Partial<Record<'debug' | 'info' | 'warn' | 'error', (message: string) => void>>

const LEVELS = { 10: 'debug', 20: 'info', 30: 'warn', 40: 'error' } as const

let logger: Logger = {
  warn: (message) => console.warn(`ratewell: ${message}`),
  error: (message) => console.error(`ratewell: ${message}`),
}

/** Sends Ratewell's log to `to`. Until then, warnings and errors go to the console. */
export function setLogger(to: Logger): void {
  logger = to
  addon.setLogLevel(to.debug ? 10 : to.info ? 20 : 30)
}

/** @internal */
export function flushLog(): void {
  const text = addon.takeLogLines()
  const lines: [keyof typeof LEVELS, string][] = text ? JSON.parse(text) : []
  for (const [level, message] of lines) logger[LEVELS[level]]?.(message)
}

const warned = new Set<string>()

/** Writes an adapter's advice to Ratewell's log, the first time. */
export function warnOnce(message: string): void {
  if (!warned.has(message)) logger.warn?.(message)
  warned.add(message)
}

/** Writes an adapter's error to Ratewell's log. */
export function logError(message: string): void {
  logger.error?.(message)
}
