// Takes from go-zero's own PeriodLimit and prints each status, or with -seconds, how many takes a second it makes.
package main

import (
	"flag"
	"fmt"
	"log"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeromicro/go-zero/core/limit"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/core/stores/redis"
)

func main() {
	address := flag.String("redis", "", "host:port")
	period := flag.Int("period", 3600, "seconds")
	quota := flag.Int("quota", 1_000_000_000, "takes in a period")
	prefix := flag.String("prefix", "", "what keys start with")
	align := flag.Bool("align", false, "end periods on the local clock")
	takes := flag.Int("takes", 1, `how often to take the key "0"`)
	seconds := flag.Float64("seconds", 0, "time takes of 10,000 keys for this long")
	callers := flag.Int("callers", 1, "goroutines to time")
	flag.Parse()

	logx.Disable()
	var options []limit.PeriodOption
	if *align {
		options = append(options, limit.Align())
	}
	store := redis.MustNewRedis(redis.RedisConf{Host: *address, Type: redis.NodeType})
	limiter := limit.NewPeriodLimit(*period, *quota, store, *prefix, options...)

	if *seconds == 0 {
		for range *takes {
			status, err := limiter.Take("0")
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(status)
		}
		return
	}
	// One caller loads the script, since a crowd that finds none trips go-zero's breaker.
	rate(limiter, 1, 0.1)
	rate(limiter, *callers, 0.5)
	fmt.Println(rate(limiter, *callers, *seconds))
}

// rate ends the program if a take fails, since the figure would then be that of the breaker.
func rate(limiter *limit.PeriodLimit, callers int, seconds float64) float64 {
	var answered atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for caller := range callers {
		group.Go(func() {
			for key := caller; time.Since(start).Seconds() < seconds; key += callers {
				if _, err := limiter.Take(strconv.Itoa(key % 10_000)); err != nil {
					log.Fatal(err)
				}
				answered.Add(1)
			}
		})
	}
	group.Wait()
	return float64(answered.Load()) / time.Since(start).Seconds()
}
