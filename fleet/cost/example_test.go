package cost_test

import (
	"fmt"
	"log"
	"os"

	"github.com/superplanehq/fleet-manager/fleet/cost"
)

func ExampleRead() {
	report, err := cost.Read("testdata/v1", cost.Query{Daily: true})
	if err != nil {
		log.Fatal(err)
	}
	if err := report.WriteCSV(os.Stdout); err != nil {
		log.Fatal(err)
	}
	fmt.Println("estimate:", report.Total.EstimateText())
	// Output:
	// fleet,from,to,booting_hours,idle_hours,busy_hours,wasted_hours,total_hours,unpriced_hours,estimated_cost,currency
	// linux-large,2026-03-30,2026-03-30,0.500000,1.000000,10.000000,0.250000,11.750000,0.000000,5.875000,USD
	// local,2026-03-31,2026-03-31,0.000000,0.000000,2.000000,0.000000,2.000000,2.000000,unknown,
	// estimate: at least 5.88 USD
}
