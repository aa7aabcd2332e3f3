/** The handlers that a request has yet to meet, read from the app's routers. */

import type { Request } from 'express'
import { type App, pathWithin } from './request'

export type Handler = ((...args: unknown[]) => unknown) & { stack?: Layer[] }

export interface Layer {
  handle: Handler
  method?: string
  route?: { stack: Layer[] }
  /** Some versions of the router return the match, and some keep it in the layer. */
  match(path: string): boolean | { path: string }
  path: string
}

export function stackOf(app: App): Layer[] {
  return (app._router ?? app.router).stack
}

type Test = (handler: Handler) => boolean

/** In order, the wanted ones after `current` whose path and method match, in the request's app and the apps around it. */
export function handlersAhead(req: Request, current: unknown, isWanted: Test): Handler[] {
  const handlers: Handler[] = []
  const matters: Test = (handler) => handler === current || isWanted(handler)
  for (let app: App | undefined = req.app; app; app = app.parent) {
    handlers.push(...matching(stackOf(app), pathWithin(app, req), req.method.toLowerCase(), matters))
  }
  return handlers.slice(handlers.indexOf(current as Handler) + 1).filter(isWanted)
}

function* matching(stack: Layer[], path: string, method: string, isWanted: Test): Generator<Handler> {
  for (const layer of stack) {
    // Refusals come in floods, and matching every route's path would be most of their cost.
    if (layer.route && !layer.route.stack.some((step) => isWanted(step.handle))) continue
    const matched = matchedPart(layer, path)
    if (matched === undefined) continue
    const inner = layer.handle.stack ?? mountedStack(layer.handle)
    if (layer.route) {
      for (const step of layer.route.stack) if ((step.method ?? method) === method) yield step.handle
    } else if (inner) {
      yield* matching(inner, path.slice(matched.replace(/\/$/, '').length) || '/', method, isWanted)
    } else {
      yield layer.handle
    }
  }
}

/** Express hides a mounted app in a closure. In Express 5 the app marks a request as its own before it reads the URL. */
function mountedStack(handle: Handler): Layer[] | undefined {
  if (handle.name !== 'mounted_app') return undefined
  const probe: { app?: App; url: string } = {
    get url(): string {
      throw new Error('no handler may run')
    },
  }
  try {
    handle(probe, { setHeader() {} }, () => {})
  } catch {
    return probe.app && stackOf(probe.app)
  }
}

function matchedPart(layer: Layer, path: string): string | undefined {
  try {
    const match = layer.match(path)
    return match ? (match === true ? layer : match).path : undefined
  } catch {
    // A parameter that cannot be decoded.
    return undefined
  }
}
