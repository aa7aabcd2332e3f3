/** Reading what `fetch` is given, and amending what it gives. */

import { pairs } from '../base/convert'

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>

/** A `Headers`, a list of pairs, or an object such as `node:http` and axios have. */
export type AnyHeaders = Iterable<readonly [string, unknown]> | object

/** @internal What the core needs of a request. It has no `body` if that can be sent only once. */
export interface Outgoing {
  url: string
  headers: string
  body?: string | Uint8Array
}

/** @internal A line for each name, and one for its value. */
export function headerLines(headers: unknown): string {
  let lines = ''
  if (headers instanceof Headers) for (const [name, value] of headers) lines += `${name}\n${value}\n`
  else for (const [name, value] of pairs('headers', headers)) lines += `${name}\n${`${value}`.replaceAll('\n', ' ')}\n`
  return lines
}

/** @internal */
export function isRequest(input: string | URL | Request): input is Request {
  return typeof input === 'object' && 'url' in input
}

/** @internal A `Request` has its body as a stream. JSON is read from it, for its model and its size. */
export function withJsonRead(request: Request, init?: RequestInit): Promise<RequestInit> | undefined {
  const isJson = /json/i.test(request.headers.get('content-type') ?? '')
  if (!isJson || !request.body || init?.body) return undefined
  return request.arrayBuffer().then((body) => ({ ...init, body }))
}

/** @internal */
export function outgoing(input: string | URL | Request, init?: RequestInit): Outgoing {
  const request = isRequest(input) ? input : undefined
  const headers = headerLines(init?.headers ?? request?.headers ?? [])
  return { url: request?.url ?? String(input), headers, body: content(init?.body ?? request?.body ?? '') }
}

function content(body: NonNullable<RequestInit['body']>): Outgoing['body'] {
  if (typeof body === 'string') return body
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength)
  if (body instanceof ArrayBuffer) return new Uint8Array(body)
  return body instanceof Blob || body instanceof FormData || body instanceof URLSearchParams ? '' : undefined
}

/** @internal A request for the app's functions to look at. Its body is a copy, or none if it is a stream. */
export function forCallback(input: string | URL | Request, init: RequestInit | undefined, sent: Outgoing): Request {
  const request = isRequest(input) ? input : undefined
  const [method, headers] = [init?.method ?? request?.method, init?.headers ?? request?.headers]
  return new Request(sent.url, { method, headers, body: sent.body === undefined ? undefined : init?.body })
}

/** @internal Keeps an SDK from retrying on top of the retries that have been made. */
export function forbidRetry(response: Response): Response {
  const amended = withOrigin(new Response(response.body, response), response)
  amended.headers.set('x-should-retry', 'false')
  return amended
}

/** So that a short body ends though nobody reads it, as it does for its connection. */
const READ_AHEAD = { highWaterMark: 64 * 1024 }

/** @internal `end` is called when the body has all come, has failed or is cancelled. */
export function onEnd(response: Response, end: () => void): Response {
  if (!response.body) {
    end()
    return response
  }
  const reader = response.body.getReader()
  reader.closed.then(end, end)
  const body = new ReadableStream(
    {
      type: 'bytes',
      async pull(controller) {
        let part = await reader.read()
        while (part.value?.length === 0) part = await reader.read()
        // A stream of bytes takes no empty chunk, and takes a chunk's memory away from its owner.
        if (!part.done) return controller.enqueue(new Uint8Array(part.value))
        controller.close()
        controller.byobRequest?.respond(0)
      },
      cancel: (reason) => reader.cancel(reason),
    },
    READ_AHEAD,
  )
  return withOrigin(new Response(body, response), response)
}

/** Gives `made` and its clones what `Response`'s constructor cannot. */
function withOrigin(made: Response, { url, redirected, type }: Response): Response {
  const clone = () => withOrigin(Response.prototype.clone.call(made), made)
  const fixed = { url: { value: url }, redirected: { value: redirected }, type: { value: type } }
  return Object.defineProperties(made, { ...fixed, clone: { value: clone } })
}
