package local_test

import (
	"context"
	"fmt"
	"log"

	"github.com/superplanehq/fleet-manager/provider/local"
)

func ExampleNew() {
	p, err := local.New(context.Background(),
		local.Config{Dir: "/home/me/runners"},
		local.Options{Environ: []string{"PATH=/usr/bin:/bin"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Describe().Location)
	// Output: local:/home/me/runners
}
