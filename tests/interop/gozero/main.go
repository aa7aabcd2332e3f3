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
	take := func(key int64) int {
		status, err := limiter.Take(strconv.FormatInt(key, 10))
		if err != nil {
			log.Fatal(err)
		}
		return status
	}

	if *seconds == 0 {
		for range *takes {
			fmt.Println(take(0))
		}
		return
	}
	var count atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range *callers {
		group.Go(func() {
			for time.Since(start).Seconds() < *seconds {
				take(count.Add(1) % 10_000)
			}
		})
	}
	group.Wait()
	fmt.Println(float64(count.Load()) / time.Since(start).Seconds())
}
