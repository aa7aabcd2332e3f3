// The cases that every language runs. tests/interop starts the Redis at REDIS_URL.

import com.google.gson.JsonElement
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import org.junit.jupiter.api.DynamicTest.dynamicTest
import org.junit.jupiter.api.TestFactory
import ratewell.*
import java.io.File
import java.time.Duration
import java.util.UUID
import kotlin.math.abs
import kotlin.test.*

private fun JsonElement.objects() = asJsonArray.map { it.asJsonObject }

private fun JsonObject.text(name: String) = get(name)?.takeUnless { it.isJsonNull }?.asString

private fun JsonElement.duration(): Duration = Duration.ofNanos(Math.round(asDouble * 1e9))

private fun cases(name: String) =
    JsonParser.parseString(File("../../tests/cases/$name.json").readText()).asJsonObject["cases"].objects()

private val stores = mapOf<String, (ManualClock) -> Store>(
    "memory" to { Store.memory(it) },
    "redis" to { Store.redis(System.getenv("REDIS_URL"), UUID.randomUUID().toString(), Duration.ofSeconds(10), it) },
    "shared" to { clock ->
        val name = UUID.randomUUID().toString()
        Store.shared(name, clock, 1000).also { removeSharedStore(name) }
    },
)

private fun policy(spec: JsonObject): Policy {
    val limit = spec["limit"].asLong
    val plain = when (spec.text("algorithm")) {
        "token-bucket" -> Policy.tokenBucket(limit, spec["window"].duration())
        "leaky-bucket" -> Policy.leakyBucket(limit, spec["window"].duration())
        "fixed-window" -> Policy.fixedWindow(limit, spec["window"].duration())
        "sliding-window" -> Policy.slidingWindow(limit, spec["window"].duration())
        "sliding-log" -> Policy.slidingLog(limit, spec["window"].duration())
        "concurrent" -> Policy.concurrent(limit, spec["lease"]?.duration())
        else -> Policy.calendar(limit, spec["window"].asString, spec.text("timezone"))
    }
    return spec.entrySet().fold(plain) { policy, (field, value) ->
        when (field) {
            "burst" -> policy.burst(value.asLong)
            "name" -> policy.named(value.asString)
            "align" -> policy.align(value.asString)
            "block_for" -> policy.blockFor(value.duration())
            "max_delay" -> policy.maxDelay(value.duration())
            "shadow" -> policy.shadow()
            else -> policy
        }
    }
}

private fun cost(value: JsonElement?) = when (value) {
    null -> null
    is JsonObject -> Cost.ByPolicy(value.asMap().mapValues { it.value.asLong })
    else -> Cost.Each(value.asLong)
}

private fun compare(decision: Decision?, elapsed: Double, expected: JsonObject) {
    fun seconds(span: Duration?) = span?.let { it.seconds + it.nano / 1e9 }
    val found = mapOf(
        "allowed" to decision?.allowed, "status" to decision?.status?.ordinal, "limit" to decision?.limit,
        "remaining" to decision?.remaining, "retry_after" to seconds(decision?.retryAfter),
        "reset_after" to seconds(decision?.resetAfter), "delay" to seconds(decision?.delay),
        "policy" to decision?.policy, "shadowed" to decision?.shadowed, "elapsed" to elapsed,
    )
    for (field in expected.keySet() - setOf("advance_ms", "cost")) {
        when (val value = found.getValue(field)) {
            is Number -> assertTrue(abs(value.toDouble() - expected[field].asDouble) < 1e-5, "$field is $value in $expected")
            else -> assertEquals(expected.text(field), value?.toString(), "$field in $expected")
        }
    }
    assertNotEquals(true, decision?.degraded)
}

private fun onEveryStore(name: String, run: (JsonObject, Store, ManualClock) -> Unit) = cases(name).flatMap { case ->
    stores.map { (kind, makeStore) ->
        dynamicTest("$kind: ${case.text("name")}") {
            val clock = ManualClock(case["start"]?.asDouble ?: 1.8e9)
            run(case, makeStore(clock), clock)
        }
    }
}

class CasesTest {
    @TestFactory
    fun algorithms() = onEveryStore("algorithms") { case, store, clock ->
        val limiter = Limiter(listOf(policy(case)), store)
        for (step in case["steps"].objects()) {
            clock.advance(step["advance_ms"].asDouble / 1000)
            compare(limiter.take("key", cost(step["cost"])), 0.0, step)
        }
    }

    @TestFactory
    fun quotas() = operations("quotas")

    @TestFactory
    fun holds() = operations("holds")

    private fun operations(name: String) = onEveryStore(name) { case, store, clock ->
        val limiter = Limiter(case["policies"].objects().map(::policy), store)
        var reservation: Reservation? = null
        val holds = mutableMapOf<String?, Hold>()
        fun perform(step: JsonObject) = when (step.text("do")) {
            "take" -> limiter.take("key", cost(step["cost"]))
            "peek" -> limiter.peek("key")
            "refund" -> limiter.refund("key", cost(step["cost"]))
            "reset" -> limiter.reset("key")
            "block" -> limiter.block("key", step["seconds"].duration())
            "wait" -> limiter.wait("key", cost(step["cost"]), step["timeout"]?.duration())
            "reserve" -> limiter.reserve("key", cost(step["cost"])).also { reservation = it }.decision()
            "hold" -> limiter.hold("key", cost(step["cost"]), step["timeout"]?.duration()).also { holds[step.text("id")] = it }.decision()
            "release" -> null.also { holds.getValue(step.text("id")).release() }
            else -> null.also { cost(step["actual"])!!.let { holds[step.text("id")]?.settle(it) ?: reservation!!.settle(it) } }
        }
        for (step in case["steps"].objects()) {
            clock.advance(step["advance"]?.asDouble ?: 0.0)
            val before = clock.now()
            val decision = when (step.text("error")) {
                "config" -> null.also { assertFailsWith<RatewellException.Config> { perform(step) } }
                "deadline" -> null.also { assertFailsWith<RatewellException.DeadlineExceeded> { perform(step) } }
                else -> perform(step)
            }
            compare(decision, clock.now() - before, step["expect"].asJsonObject)
        }
    }

    @TestFactory
    fun keys() = cases("keys").map { case ->
        dynamicTest(case["name"].asString) {
            val headers = case["headers"].asJsonArray.map { Header(it.asJsonArray[0].asString, it.asJsonArray[1].asString) }
            val trusted = case["trusted_proxies"]?.takeUnless { it.isJsonNull }?.let { proxies ->
                if (proxies.isJsonArray) TrustedProxies.Networks(proxies.asJsonArray.map { it.asString }) else TrustedProxies.Hops(proxies.asLong)
            }
            val request = Request("GET", "/", case.text("query") ?: "", headers, case.text("peer"))
            assertEquals(case.text("key"), extractKey(request, case["key_type"].asString, case.text("key_header"), trusted))
        }
    }
}
