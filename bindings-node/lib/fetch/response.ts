/** The end of a passage. */

import type { Passage } from '../index'

/** The response with the limit's headers. Slots are held until its body has ended, or has been abandoned. */
export async function seeOff(passage: Passage, request: Request, original: Response): Promise<Response> {
  await passage.respond(original.status)
  const isHeld = passage.holdsSlots && original.body !== null && request.method !== 'HEAD'
  if (!isHeld) await passage.finish()
  if (!isHeld && passage.headers.length === 0) return original
  const response = isHeld ? new Response(heldBody(passage, original.body, request.signal), original) : original
  const addHeaders = (to: Response) => {
    for (const [name, value] of passage.headers) to.headers.set(name, value)
    return to
  }
  try {
    return addHeaders(response)
  } catch {
    // Those of `fetch` and `Response.redirect` cannot be changed.
    return addHeaders(new Response(response.body, response))
  }
}

function heldBody(passage: Passage, body: ReadableStream, signal: AbortSignal): ReadableStream {
  const { readable, writable } = new TransformStream()
  const finish = () => passage.finish()
  // A server that never reads the body leaves the pipe waiting, so the request's abort does not rely on it.
  signal.addEventListener('abort', finish, { once: true })
  body.pipeTo(writable, { signal }).then(finish, finish)
  return readable
}
