/** The guards that check a call, and the interceptor that goes on once all guards have run. */

import { type CallHandler, type CanActivate, type ExecutionContext, Inject, type NestInterceptor } from '@nestjs/common'
import { GUARDS_METADATA } from '@nestjs/common/constants'
import { ApplicationConfig, ModulesContainer } from '@nestjs/core'
import { finalize, tap } from 'rxjs'
import { type Controls, Guard, logError, placeOfCall, type Rules } from '../adapter'
import { ConfigError, Passage } from '../index'
import { survey } from './app'
import { callOf, identityOf } from './calls'
import { Endpoints, isLimited, type NestEndpoint, type Options } from './endpoints'
import { refuse } from './refusal'

const EARLY_CALLBACKS =
  'a RateLimitGuard runs before other guards, so its callbacks cannot see who has logged in. Import RateLimitModule.forRoot(limit, options) in its place'
const NO_END =
  'outside HTTP, a guard alone cannot see how a handler ends. Declare a limit that counts failures or holds slots with @RateLimit'
/** How long the other guards may take over a call that is no HTTP request. Nest does not say if one turns it away. */
const LONGEST_GUARDS_MS = 10_000

/** What has become of a call that a guard has seen. */
interface Progress {
  met: Endpoints[]
  /** The checks that wait for the other guards. */
  waiting: NestEndpoint[]
  abandonment?: NodeJS.Timeout
}

const progress = new WeakMap<object, Progress>()
const targetsOf = (context: ExecutionContext) => [context.getClass(), context.getHandler()]
const guardsOf = (context: ExecutionContext): unknown[] =>
  targetsOf(context).flatMap((target) => Reflect.getMetadata(GUARDS_METADATA, target) ?? [])

async function check(context: ExecutionContext, endpoint: NestEndpoint, step: 'arrive' | 'admit'): Promise<Passage> {
  const { passage, request, view } = callOf(context)
  const refused = await endpoint[step](passage, request, view)
  if (refused) await refuse(context, request, refused)
  return passage
}

/** The first guard on a call also sees to its decorators. `isIntercepted` says that `afterGuards` will run. */
async function arrive(context: ExecutionContext, endpoints: Endpoints, isIntercepted: boolean): Promise<true> {
  const state = progress.get(identityOf(context)) ?? { met: [], waiting: [] }
  if (state.met.includes(endpoints)) return true
  progress.set(identityOf(context), state)
  const endpoint = state.met.length === 0 ? endpoints.of(context.getClass(), context.getHandler()) : endpoints.alone
  const waits = isIntercepted && (endpoint.hasCallbacks || endpoint.hasCost)
  state.met.push(endpoints)
  if (waits) state.waiting.push(endpoint)
  const passage = await check(context, endpoint, waits ? 'arrive' : 'admit')
  if (context.getType() === 'http' || !passage.needsResponse) return true
  if (!isIntercepted) {
    await passage.finish()
    throw new ConfigError(NO_END)
  }
  state.abandonment ??= setTimeout(() => passage.finish(), LONGEST_GUARDS_MS).unref()
  return true
}

/** Interceptors run when all guards have, so callbacks see whom those have authenticated. */
export const afterGuards: NestInterceptor = {
  async intercept(context: ExecutionContext, next: CallHandler) {
    const state = progress.get(identityOf(context))
    // It may be on a handler several times, and the first does it all.
    if (!state || !progress.delete(identityOf(context))) return next.handle()
    clearTimeout(state.abandonment)
    for (const endpoint of state.waiting) await check(context, endpoint, 'admit')
    const passage = Passage.of(identityOf(context))
    if (context.getType() === 'http' || !passage.needsResponse) return next.handle()
    // There is no status, so a handler that returns has a 200, and one that throws has its exception's.
    let status = 200
    const noteFailure = (error: unknown) => {
      status = Object(error).getStatus?.() ?? 500
    }
    const end = () => Promise.all([passage.respond(status), passage.finish()])
    return next.handle().pipe(tap({ error: noteFailure }), finalize(end))
  },
}

/** Holds calls to `rules`: a `Gate`, a `Policy` or a rate. HTTP handlers find their passage at `request.rateLimit`. */
export class RateLimitGuard implements CanActivate, Controls {
  declare readonly gate: Controls['gate']
  declare readonly usage: Controls['usage']
  declare readonly reset: Controls['reset']
  declare readonly block: Controls['block']
  declare readonly override: Controls['override']
  declare readonly top: Controls['top']
  /** @internal */
  readonly endpoints: Endpoints
  /** @internal Whether it is the module's own. */
  isOfModule = false
  #hasComplained = false

  // With a default, Nest does not take `options` for something to inject.
  constructor(rules: Rules, options: Options = {}) {
    this.endpoints =
      rules instanceof Endpoints ? rules : new Endpoints(Guard.forMiddleware(rules, options, placeOfCall(new.target)))
    Object.assign(this, this.endpoints.guard.controls)
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const isDeclared = targetsOf(context).some(isLimited)
    // The app's limit counts what a query asks for, and not each field of the answer.
    const isInnerField = context.getType<string>() === 'graphql' && context.getArgByIndex(3).path.prev
    if (this.isOfModule && isInnerField && !isDeclared) return true
    const isIntercepted = (this.isOfModule && this.endpoints.isIntercepted) || isDeclared
    if (!isIntercepted && this.endpoints.guard.hasCallbacks && !this.#hasComplained) {
      const last = guardsOf(context).at(-1) ?? this
      this.#hasComplained = last !== this && last !== RateLimitGuard
      if (this.#hasComplained) logError(EARLY_CALLBACKS)
    }
    return arrive(context, this.endpoints, isIntercepted)
  }
}
// So that `@UseGuards(RateLimitGuard)` gives a gateway the module's limits.
Inject(Endpoints)(RateLimitGuard, undefined, 0)

const unguardedApps = new WeakMap<object, Endpoints>()

/** Enforces a decorator's limit where no `RateLimitGuard` has run: with the settings of one that is yet to, or none. */
export class DecoratorGuard implements CanActivate {
  constructor(
    readonly app: ApplicationConfig,
    modules: ModulesContainer,
  ) {
    survey(modules)
  }

  canActivate(context: ExecutionContext): true | Promise<true> {
    if (progress.has(identityOf(context))) return true
    const guard = [...this.app.getGlobalGuards(), ...guardsOf(context)].find((each) => each instanceof RateLimitGuard)
    return arrive(context, guard?.endpoints ?? this.#withoutGuard(), true)
  }

  #withoutGuard(): Endpoints {
    const place = { file: `${process.argv[1]} (Nest)`, line: 0, column: 0 }
    const endpoints = unguardedApps.get(this.app) ?? Endpoints.forApp(null, {}, place)
    unguardedApps.set(this.app, endpoints)
    return endpoints
  }
}
Inject(ApplicationConfig)(DecoratorGuard, undefined, 0)
Inject(ModulesContainer)(DecoratorGuard, undefined, 1)
