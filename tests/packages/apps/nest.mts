import { Controller, Get, Module } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { RateLimit, RateLimitModule } from 'ratewell/nest'

@Controller()
class Routes {
  @Get()
  hello() {
    return 'hello'
  }

  @Get('export')
  @RateLimit('1/hour')
  start() {
    return 'started'
  }
}

@Module({ imports: [RateLimitModule.forRoot('2/hour')], controllers: [Routes] })
class App {}

const { ExpressAdapter, FastifyAdapter } = await import(`@nestjs/platform-${process.env.PLATFORM}`)
const app = await NestFactory.create(App, new (ExpressAdapter ?? FastifyAdapter)())
await app.listen(Number(process.env.PORT), '127.0.0.1')
