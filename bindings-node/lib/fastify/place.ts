/**
 * Where the app registered the plugin. Fastify runs a plugin long after the call to `register`, but reads its name
 * during that call. So the name carries the place, and the tree of plugins shows which one is being loaded.
 */

import type { FastifyInstance } from 'fastify'
import { type Place, placeOfCall } from '../adapter'

const FASTIFY = /node_modules[\\/](avvio|fastify|@nestjs)[\\/]/

export function nameByPlace(plugin: object): void {
  const get = () => {
    const { file, line, column } = placeOfCall(get, FASTIFY)
    return { name: line === 0 ? 'ratewell' : `ratewell (${file}:${line}:${column})` }
  }
  Object.defineProperty(plugin, Symbol.for('plugin-meta'), { get, set() {} })
}

/** A plugin that the app calls by itself has no such name, and goes by the program. */
export function placeOfRegistration(app: FastifyInstance): Place {
  const names = [...app.printPlugins().matchAll(/ratewell \((.*):(\d+):(\d+)\)/g)]
  const [, file = String(process.argv[1]), line = 0, column = 0] = names.at(-1) ?? []
  return { file, line: Number(line), column: Number(column) }
}
