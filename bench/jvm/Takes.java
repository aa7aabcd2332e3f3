// One contestant on the JVM: Takes.java NAME 1 [REDIS_URL]. It takes turns as `Program` in turns.py describes.
// It calls the Kotlin binding's classes from Java, which runs from source with no build.

import io.github.bucket4j.Bandwidth;
import io.github.bucket4j.Bucket;
import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.redis.jedis.Bucket4jJedis;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import ratewell.Key;
import ratewell.Limiter;
import ratewell.Policy;
import ratewell.Store;
import redis.clients.jedis.JedisPool;

class Takes {
    static final long LIMIT = 1_000_000_000;
    static final Duration HOUR = Duration.ofHours(1);
    static final List<String> KEYS = IntStream.range(0, 10_000).mapToObj(number -> "user:" + number).toList();

    static Predicate<String> bucket4j(String url) {
        var limit = Bandwidth.builder().capacity(LIMIT).refillGreedy(LIMIT, HOUR).build();
        if (url == null) {
            var buckets = new ConcurrentHashMap<String, Bucket>();
            return key -> buckets.computeIfAbsent(key, absent -> Bucket.builder().addLimit(limit).build()).tryConsume(1);
        }
        var buckets = Bucket4jJedis.casBasedBuilder(new JedisPool(URI.create(url))).build();
        var configuration = BucketConfiguration.builder().addLimit(limit).build();
        return key -> buckets.getProxy(key.getBytes(), () -> configuration).tryConsume(1);
    }

    static Predicate<String> ratewell(String url) throws Exception {
        var store = url == null ? null : Store.Companion.redis(url, null, Duration.ofSeconds(10), null);
        var limiter = new Limiter(List.of(Policy.Companion.tokenBucket(LIMIT, HOUR)), store, "raise", "takes", "");
        return key -> {
            try {
                return limiter.take(new Key.One(key), null).getAllowed();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
    }

    public static void main(String[] arguments) throws Exception {
        var url = arguments.length > 2 ? arguments[2] : null;
        var admits = arguments[0].equals("Bucket4j") ? bucket4j(url) : ratewell(url);
        // In memory, reading the clock would cost as much as a take.
        int stride = url == null ? 100 : 1;
        long total = 0;
        for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
            long span = (long) (Double.parseDouble(lines.nextLine()) * 1e9), start = System.nanoTime(), before = total;
            while (System.nanoTime() - start < span) {
                for (int left = stride; left > 0; left--) {
                    if (!admits.test(KEYS.get((int) (total++ % KEYS.size())))) throw new IllegalStateException("refused");
                }
            }
            System.out.println("{\"count\": " + (total - before) + ", \"seconds\": " + (System.nanoTime() - start) / 1e9 + "}");
        }
    }
}
