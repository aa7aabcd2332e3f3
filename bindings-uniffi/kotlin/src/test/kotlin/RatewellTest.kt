import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.joinAll
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.yield
import ratewell.*
import java.net.InetAddress
import java.net.ServerSocket
import java.time.Duration
import kotlin.test.*

class RatewellTest {
    private val redis = Store.redis(System.getenv("REDIS_URL"), timeout = Duration.ofSeconds(10))

    @Test
    fun `a hundred takes of five`() {
        val limit = PeriodLimit(Duration.ofMinutes(1), 5, redis, "kotlin:")
        val counts = List(100) { limit.take("key") }.groupingBy { it }.eachCount()
        assertEquals(mapOf(Status.ALLOWED to 4, Status.HIT_QUOTA to 1, Status.OVER_QUOTA to 95), counts)
    }

    @Test
    fun `coroutines wait by priority, and one that is cancelled leaves`() = runBlocking {
        val slot = Limiter(listOf(Policy.concurrent(1)), redis)
        val order = mutableListOf<Int>()
        val first = slot.turn("queued")
        val jobs = List(4) { number -> async { slot.turnAsync("queued", priority = number).use { order.add(number) } } }
        while (slot.waiting("queued") < 4) yield()
        jobs[2].cancelAndJoin()
        assertFailsWith<RatewellException.DeadlineExceeded> { slot.turn("queued", timeout = Duration.ofMillis(10)) }
        first.close()
        jobs.joinAll()
        assertEquals(listOf(3, 1, 0), order)
    }

    @Test
    fun `only a fixed window is prefetched`() {
        val limiter = Limiter(listOf(Policy.fixedWindow(100, Duration.ofHours(1)).prefetch()), redis)
        assertContains(95..100, List(110) { limiter.take("prefetched") }.count { it.allowed })
        val refusal = assertFailsWith<RatewellException.Config> { Policy.tokenBucket(1, Duration.ofHours(1)).prefetch() }
        assertContains(refusal.message!!, "needs a fixed-window")
    }

    @Test
    fun `a gate gives the whole refusal`() {
        val gate = Gate.fromFile("../../examples/ratelimit.yaml")
        val verdicts = List(4) { gate.check(Request("GET", "/search", peer = "8.8.8.8")) }
        assertEquals(listOf(200, 200, 200, 429), verdicts.map { it.statusCode() })
        assertContains(verdicts[3].headers(), Header("Retry-After", "60"))
        assertContains(verdicts[3].body(), "Three searches")
    }

    @Test
    fun `errors keep their type, and an outage is logged`() {
        val lines = mutableListOf<String>()
        setLogger(object : Logger {
            override fun log(isError: Boolean, message: String) {
                lines += message
            }
        })
        val dead = Store.redis("redis://127.0.0.1:${ServerSocket(0, 1, InetAddress.getLoopbackAddress()).use { it.localPort }}")
        assertContains(assertFailsWith<RatewellException.Config> { Policy.tokenBucket(-1, Duration.ofSeconds(1)) }.message!!, "limit")
        assertTrue(assertFailsWith<RatewellException.Store> { PeriodLimit(Duration.ofMinutes(1), 5, dead, "").take("key") }.isTransient())
        assertFalse(assertFailsWith<RatewellException.Config> { rates("often") }.isTransient())
        assertFailsWith<RatewellException.Cancelled> { Limiter(rates("1/hour")).takeCtx(Context().apply { cancel() }, "key") }
        assertTrue(Limiter(rates("1/hour"), dead).take("key").degraded)
        assertEquals(1, lines.count { "is unavailable" in it })
    }

    @Test
    fun `counters go by name, or else by where they are made`() {
        assertEquals(3, List(5) { Limiter(rates("3/hour"), name = "sms").take("key") }.count { it.allowed })
        resetAll()
        assertTrue(Limiter(rates("3/hour"), name = "sms").take("key").allowed)

        val store = Store.memory()
        Limiter(rates("3/hour"), store)
        val error = assertFailsWith<RatewellException.Config> { Limiter(rates("3/hour"), store) }
        assertEquals(2, Regex("RatewellTest[^:]*:\\d+").findAll(error.message!!).count(), error.message)
    }

    @Test
    fun `a stack holds a key for each policy until it is closed`() {
        val user = Policy.slidingLog(5, Duration.ofMinutes(1)).named("user")
        val limiter = Limiter(listOf(user, Policy.concurrent(1).named("streams")), redis)
        fun keys(user: String) = Key.ByPolicy(mapOf("user" to user, "streams" to "acme"))
        limiter.hold(keys("ana")).use { held ->
            assertTrue(held.decision().allowed)
            assertEquals("streams", limiter.hold(keys("bob")).decision().policy)
        }
        assertEquals(listOf(5L, 1L), limiter.usage(keys("bob")).map { it.remaining })
        assertEquals(user, Policy.slidingLog(5, Duration.ofSeconds(60)).named("user"))
    }

    @Test
    fun `a passage refunds a success and holds its slot to the end`() {
        val logins = Policy.fixedWindow(1, Duration.ofHours(1)).success(listOf("2xx")).named("logins")
        val gate = Gate(listOf(logins, Policy.concurrent(1).named("slots")), clientIpHeader = "Fly-Client-IP")
        val request = Request("POST", "/", headers = listOf(Header("Fly-Client-IP", "8.8.8.8")), peer = "10.0.0.1")
        fun remaining() = gate.usage("ip:8.8.8.8").associate { it.policy to it.remaining }
        Passage().use { passage ->
            assertTrue(passage.check(gate, request).allowed())
            passage.respond(204)
            assertEquals(mapOf("logins" to 1L, "slots" to 0L), remaining())
        }
        assertEquals(mapOf("logins" to 1L, "slots" to 1L), remaining())
        gate.block("ip:8.8.8.8", Duration.ofMinutes(1), policy = "logins")
        assertEquals(429, Passage().check(gate, request).statusCode())
    }

    /** Python has taken 40 already, and afterwards finds nothing left. */
    @Test
    fun `coroutines share a budget with Python`() = runBlocking {
        val limiter = Limiter(rates("100/day"), redis)
        assertEquals(60, List(200) { async { limiter.takeAsync("budget") } }.awaitAll().count { it.allowed })
    }
}
