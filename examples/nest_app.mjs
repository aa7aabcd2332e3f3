// node nest_app.mjs
// Plain JavaScript has no decorator syntax, so they are called. In TypeScript, write each with an @.

import { Controller, Get, Module } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { Gate } from 'ratewell'
import { RateLimit, RateLimitModule } from 'ratewell/nest'

class AppController {
  search() {
    return { results: [] }
  }

  health() {
    return 'ok'
  }

  report() {
    return 'started'
  }
}

function decorate(method, ...decorators) {
  const { prototype } = AppController
  Reflect.decorate(decorators, prototype, method, Object.getOwnPropertyDescriptor(prototype, method))
}

decorate('search', Get('search'))
decorate('health', Get('health'))
decorate('report', Get('report'), RateLimit('2/hour'))
Controller()(AppController)

class AppModule {}
Module({
  imports: [RateLimitModule.forRoot(Gate.fromFile(new URL('ratelimit.yaml', import.meta.url)))],
  controllers: [AppController],
})(AppModule)

const app = await NestFactory.create(AppModule, { logger: ['error'] })
await app.listen(process.env.PORT ?? 3000, '127.0.0.1')
