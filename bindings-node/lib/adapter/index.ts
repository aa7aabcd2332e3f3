/** `ratewell/adapter`: the parts that Ratewell's adapters are made of, for writing another. */

export { logError, warnOnce } from '../addon/log'
export { type Place, placeOfCall } from '../base/place'
export { type HeaderReader, peerOf, requestOf } from '../http/request'
export { inLowerCase } from '../http/verdict'
export { type Admission, Endpoint, obey, type Refused } from './endpoint'
export { type Callbacks, type Controls, Guard, type GuardOptions, type LimitOptions, type Rules } from './guard'
export { type Middleware, middleware } from './middleware'
export {
  askRefusal,
  askSender,
  checkCors,
  exposeHeaders,
  ignoreMore,
  isResponse,
  keepRefusal,
  Refusal,
  sendUsual,
} from './refusal'
