/** `method-override` may change a request's method after its limit was checked, by a field that only it can read. */

import type { NextFunction, Request, Response } from 'express'
import { type Layer, stackOf } from './layers'
import type { App } from './request'

type Recheck = (next: NextFunction) => void

const overriding = new WeakMap<App, boolean>()
const rechecks = new WeakMap<Request, Recheck[]>()

/** Runs `recheck` if the app goes on to change the request's method. */
export function onOverride(req: Request, recheck: Recheck): void {
  if (!overriding.has(req.app)) overriding.set(req.app, watch(stackOf(req.app)))
  if (overriding.get(req.app)) rechecks.set(req, [...(rechecks.get(req) ?? []), recheck])
}

/** Whether the stack has such middleware. */
function watch(stack: Layer[]): boolean {
  let isFound = false
  for (const layer of stack) {
    const { handle } = layer
    if (handle.stack && watch(handle.stack)) isFound = true
    if (handle.name !== 'methodOverride') continue
    isFound = true
    layer.handle = function methodOverride(req: Request, res: Response, next: NextFunction) {
      const { method } = req
      const proceed = (error?: unknown) => {
        const recheck = !error && req.method !== method && rechecks.get(req)?.shift()
        if (recheck) recheck(proceed)
        else next(error)
      }
      handle(req, res, proceed)
    } as Layer['handle']
  }
  return isFound
}
