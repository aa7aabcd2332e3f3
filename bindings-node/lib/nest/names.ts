/** An endpoint's name is in its counters' ids. So it says what the handler answers to, which no minifier changes. */

import { RequestMethod } from '@nestjs/common'
import { HOST_METADATA, METHOD_METADATA, PATH_METADATA, VERSION_METADATA } from '@nestjs/common/constants'
import { MetadataScanner } from '@nestjs/core'
import { prefixOf } from './app'

/** Where the packages for gateways, microservices and GraphQL keep what a handler answers to. */
const [MESSAGE, PATTERN, PARENT_TYPE] = ['message', 'microservices:pattern', 'graphql:resolver_type']

export const isRoute = (method: object) => Reflect.hasMetadata(METHOD_METADATA, method)
export const isHandler = (method: object) =>
  [METHOD_METADATA, MESSAGE, PATTERN, PARENT_TYPE].some((key) => Reflect.hasMetadata(key, method))

const listed = (value: unknown) => [value ?? []].flat().map(String)
const marks = (values: object) =>
  Object.entries(values).flatMap(([name, value]) => (listed(value).length > 0 ? `${name}=${listed(value)}` : []))

export function endpointName(controller: object, handler: object): string {
  const own = (key: string) => Reflect.getMetadata(key, handler)
  const outer = (key: string) => Reflect.getMetadata(key, controller)
  if (own(METHOD_METADATA) !== undefined) {
    const under = (base: string) => listed(own(PATH_METADATA)).map((path) => joined(prefixOf(controller), base, path))
    const paths = listed(outer(PATH_METADATA) ?? '').flatMap(under)
    const where = marks({ version: own(VERSION_METADATA) ?? outer(VERSION_METADATA), host: outer(HOST_METADATA) })
    return [RequestMethod[own(METHOD_METADATA)], paths.join(), ...where].join(' ')
  }
  if (own(MESSAGE) !== undefined) {
    const { namespace, path } = outer('websockets:gateway_options') ?? {}
    return ['message', JSON.stringify(own(MESSAGE)), ...marks({ namespace, path })].join(' ')
  }
  if (own(PATTERN) !== undefined) {
    return ['pattern', JSON.stringify(own(PATTERN)), ...marks({ transport: own('microservices:transport') })].join(' ')
  }
  const field = own('graphql:resolver_name') ?? propertyOf(controller, handler)
  return [...listed(own(PARENT_TYPE) ?? outer(PARENT_TYPE)), field].join('.')
}

const joined = (...parts: (string | undefined)[]) => `/${parts.join('/').split('/').filter(Boolean).join('/')}`

/** GraphQL takes a field's name from it. */
function propertyOf(controller: object, handler: object): string | undefined {
  const { prototype } = controller as { prototype: Record<string, unknown> }
  return new MetadataScanner().getAllMethodNames(prototype).find((name) => prototype[name] === handler)
}
