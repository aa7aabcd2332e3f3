/** A request as Express's routers see it. */

import type { Server } from 'node:net'
import type { Application, Request, Response } from 'express'
import { peerOf, requestOf } from '../adapter'
import { Passage, type Request as View } from '../index'

export type App = Application & { parent?: App }

/** express-rate-limit writes `req.rateLimit` too. Its fields join the passage, so that each handler finds its own. */
const SHARED_PROPERTY = {
  configurable: true,
  enumerable: true,
  get(this: Request) {
    return Passage.of(this)
  },
  set(this: Request, theirs: unknown) {
    Object.assign(Passage.of(this), theirs)
  },
}

/**
 * Call it before anything else reads the request. Express gives each request a shape of its own, which V8 studies anew
 * for every read. Once a property has become an accessor, V8 treats the request as a table, and they are all alike.
 */
export function passageOf(req: Request, res: Response): Passage {
  const theirs = Reflect.get(req, 'rateLimit')
  if (theirs instanceof Passage) return theirs
  Reflect.set(req, 'rateLimit', theirs)
  Object.defineProperty(req, 'rateLimit', SHARED_PROPERTY)
  return Object.assign(Passage.of(req, res), theirs)
}

export function viewOf(req: Request): View {
  const { url, method, socket, headers, app } = req
  // Socket.IO, for one, runs Express's middleware on Node's own request.
  if (app?.settings === undefined) return requestOf(req)
  const { 'trust proxy': trust, 'trust proxy fn': isTrusted, 'case sensitive routing': mindsCase } = app.settings
  const queryStart = url.indexOf('?')
  const peer = peerOf(socket)
  const client = trust && isTrusted && !believesAnyone(isTrusted) ? (req.ip ?? peer) : peer
  return {
    method,
    methodAlias: method === 'POST' && typeof req.body?._method === 'string' ? req.body._method : undefined,
    path: pathWithin(app, req),
    // The setting is for the app's own router. Others ignore case unless they are told not to.
    pathCase: mindsCase ? 'either' : 'insensitive',
    query: queryStart < 0 ? undefined : url.slice(queryStart + 1).split('#', 1)[0],
    headers: (name) => headers[name],
    peer: client,
    peerIsResolved: client !== peer,
  }
}

type Trust = (address: string, hop: number) => boolean
const trustsAll = new WeakMap<Trust, boolean>()

/** Whether this is `trust proxy: true` or as good as that, under which any client can choose its `req.ip`. */
function believesAnyone(isTrusted: Trust): boolean {
  if (!trustsAll.has(isTrusted)) trustsAll.set(isTrusted, isTrusted('192.0.2.1', 16))
  return trustsAll.get(isTrusted) === true
}

/** The path as `app`'s own router saw it. A mounted app's rules are relative to its mount. */
export function pathWithin(app: App, req: Request): string {
  const { baseUrl } = req
  return (baseUrl && baseWithin(app, baseUrl, req.socket)) + req.path
}

function baseWithin(app: App, baseUrl: string, { server }: Request['socket'] & { server?: Server }): string {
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
