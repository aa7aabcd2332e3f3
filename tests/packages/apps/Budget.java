import java.time.Duration;
import ratewell.PeriodLimit;
import ratewell.Store;

class Budget {
    public static void main(String[] arguments) throws Exception {
        var limit = new PeriodLimit(Duration.ofHours(1), 1, Store.Companion.memory(null, null), "", false, null);
        System.out.println(limit.take("key") + " " + limit.take("key"));
    }
}
