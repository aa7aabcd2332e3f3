/** `ratewell/nest`: a guard, a decorator and a module for NestJS: its HTTP, GraphQL, gateways and microservices. */

import {
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common'
import {
  APP_GUARD,
  ApplicationConfig,
  DiscoveryModule,
  DiscoveryService,
  MetadataScanner,
  ModulesContainer,
} from '@nestjs/core'
import { Guard, placeOfCall, type Rules } from '../adapter'
import { ConfigError, type Limit } from '../index'
import { survey } from './app'
import {
  type Declared,
  declare,
  declaredOn,
  Endpoints,
  isLimited,
  type ModuleOptions,
  type OnRefusal,
  type Options,
  type RouteOptions,
} from './endpoints'
import { afterGuards, DecoratorGuard, RateLimitGuard } from './guard'
import { isHandler, isRoute } from './names'

export type { ModuleOptions, OnRefusal, Options, RouteOptions }
export { RateLimitGuard }

type Settings = ModuleOptions & { limit: Rules }

export interface AsyncOptions extends Pick<ModuleMetadata, 'imports'>, Pick<FactoryProvider, 'inject'> {
  /** Gives the app's `limit`, and its options. */
  // biome-ignore lint/suspicious/noExplicitAny: what `inject` lists, as Nest types it
  useFactory(...injected: any[]): Settings | Promise<Settings>
}

// biome-ignore lint/complexity/noStaticOnlyClass: Nest's modules are classes
export class RateLimitModule {
  /** Holds the whole app to `rules`, or to none if that is `null`. Inject `RateLimitGuard` for its controls. */
  static forRoot(rules: Rules, options?: ModuleOptions): DynamicModule {
    const place = placeOfCall(RateLimitModule.forRoot)
    return moduleOf({ provide: Endpoints, useFactory: () => Endpoints.forApp(rules, options ?? {}, place) })
  }

  /** As `forRoot`, with settings that come from other providers. */
  static forRootAsync({ imports, inject, useFactory }: AsyncOptions): DynamicModule {
    const place = placeOfCall(RateLimitModule.forRootAsync)
    const make = async (...injected: unknown[]) => {
      const { limit, ...options } = await useFactory(...injected)
      return Endpoints.forApp(limit, options, place)
    }
    return moduleOf({ provide: Endpoints, useFactory: make, inject }, imports)
  }
}

function moduleOf(endpoints: FactoryProvider, imports: ModuleMetadata['imports'] = []): DynamicModule {
  const makeGuard = (endpoints: Endpoints) => Object.assign(new RateLimitGuard(endpoints), { isOfModule: true })
  const prepare = (
    endpoints: Endpoints,
    discovery: DiscoveryService,
    modules: ModulesContainer,
    app: ApplicationConfig,
  ) => {
    survey(modules)
    endpoints.isIntercepted = needsInterceptor(endpoints, discovery)
    if (endpoints.isIntercepted) app.addGlobalInterceptor(afterGuards)
    return { onModuleInit: () => listEndpoints(endpoints, discovery) }
  }
  return {
    module: RateLimitModule,
    global: true,
    imports: [DiscoveryModule, ...imports],
    providers: [
      endpoints,
      { provide: RateLimitGuard, useFactory: makeGuard, inject: [Endpoints] },
      {
        provide: 'ratewell:listing',
        useFactory: prepare,
        inject: [Endpoints, DiscoveryService, ModulesContainer, ApplicationConfig],
      },
      { provide: APP_GUARD, useExisting: RateLimitGuard },
    ],
    exports: [RateLimitGuard, Endpoints],
  }
}

function* methodsOf(discovery: DiscoveryService): Generator<{ owner: object; name: string; method: object }> {
  for (const { metatype: owner } of [...discovery.getControllers(), ...discovery.getProviders()]) {
    if (!owner?.prototype) continue
    for (const name of new MetadataScanner().getAllMethodNames(owner.prototype)) {
      yield { owner, name, method: owner.prototype[name] }
    }
  }
}

/** It is for callbacks, and for calls that have no response to follow. Any interceptor costs more than a limit does. */
function needsInterceptor(endpoints: Endpoints, discovery: DiscoveryService): boolean {
  const asksApp = ({ options }: Declared) => options?.skip ?? options?.key ?? options?.policy ?? options?.cost
  const needsIt = ({ owner, method }: { owner: object; method: object }) =>
    isHandler(method) && (!isRoute(method) || [owner, method].flatMap(declaredOn).some(asksApp))
  const { hasCallbacks, hasCost } = endpoints.alone
  return hasCallbacks || hasCost || [...methodsOf(discovery)].some(needsIt)
}

/** The controls must cover endpoints that this process has not served yet. */
function listEndpoints(endpoints: Endpoints, discovery: DiscoveryService): void {
  const graphql = discovery.getProviders().find(({ token }) => token === 'GqlModuleOptions')
  const enhancers = graphql?.instance?.fieldResolverEnhancers ?? []
  const guardsFields = enhancers.includes('guards') && enhancers.includes('interceptors')
  for (const { owner, name, method } of methodsOf(discovery)) {
    const isField = Reflect.hasMetadata('graphql:resolve_property', method)
    if (isField && !guardsFields && isLimited(method)) {
      throw new ConfigError(`the limit on ${name} needs fieldResolverEnhancers: ['guards', 'interceptors']`)
    }
    if (isField ? declaredOn(method).length > 0 : isHandler(method)) endpoints.of(owner, method)
  }
}

/** A limit for a handler, or for each handler of a class, in place of the app's. `false` lifts all limits. */
export function RateLimit(limit: Limit | null | false, options?: RouteOptions): MethodDecorator & ClassDecorator {
  if (limit !== false) Guard.checkLimit(limit, options)
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    declare(descriptor?.value ?? target, { limit, options })
    if (limit === false) return
    for (const decorate of [UseGuards(DecoratorGuard), UseInterceptors(afterGuards)]) {
      decorate(target, key as string, descriptor as PropertyDescriptor)
    }
  }
}
