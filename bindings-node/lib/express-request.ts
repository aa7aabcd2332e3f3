/** A request as Express's routers see it. */

import type { Server } from 'node:net'
import type { Application, Request } from 'express'
import type { Incoming } from './gate'
import { peerOf } from './guard'
import { PathCase } from './native'

export type App = Application & { parent?: App }

/** The part of `baseUrl` that routers account for. A mounted app's rules are relative to it. */
function baseWithinApp(app: App, baseUrl: string, { server }: Request['socket'] & { server?: Server }): string {
  if (!app.parent) {
    // An app that is mounted on a router is not told so.
    const isInner = server?.listeners('request').some((listener) => listener !== app && 'handle' in listener)
    return isInner ? '' : baseUrl
  }
  const mount = app.path().toLowerCase().split('/').filter(Boolean)
  const base = baseUrl.split('/').slice(1)
  // An app knows only the last place that it was mounted at.
  const isThere = mount.every((segment, index) => segment.startsWith(':') || segment === base[index]?.toLowerCase())
  return isThere ? ['', ...base.slice(mount.length)].join('/') : ''
}

/** @internal */
export function incoming(req: Request): Incoming {
  const { url, socket, baseUrl } = req
  const app: App = req.app
  const { 'trust proxy': trust, 'case sensitive routing': mindsCase } = app.settings
  const queryStart = url.indexOf('?')
  return {
    method: req.method,
    path: (baseUrl && baseWithinApp(app, baseUrl, socket)) + req.path,
    query: queryStart < 0 ? undefined : url.slice(queryStart + 1).split('#', 1)[0],
    // Under `trust proxy: true` any client can choose its `req.ip`.
    peer: trust && trust !== true ? peerOf(socket, req.ip) : peerOf(socket),
    headers: req.headers,
    // The setting is for the app's own router. Others ignore case unless they are told not to.
    pathCase: mindsCase ? PathCase.Either : PathCase.Insensitive,
  }
}
