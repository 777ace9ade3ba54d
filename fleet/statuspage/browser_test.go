package statuspage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/statuspage"
	"github.com/superplanehq/fleet-manager/provider"
)

const (
	markup     = `<b class="injected">&amp; "x" #/?</b>`
	fitsScreen = "document.documentElement.scrollWidth <= innerWidth"
)

func TestPageInChromium(t *testing.T) {
	browser := openChromium(t)
	for name, story := range map[string]func(tab){
		"a hundred fleets, live":          showsManyFleetsLive,
		"text stays text on a dark phone": keepsTextAsText,
		"jobs":                            showsJobs,
		"a real job":                      showsARealJob,
		"behind a token, under a prefix":  worksBehindATokenAndAPrefix,
	} {
		t.Run(name, func(t *testing.T) { story(tab{t, browser.ctx}) })
	}
}

func showsManyFleetsLive(b tab) {
	fleets := manyFleets(100)
	fleets[57].Cause, fleets[57].Message = fleet.CauseQuota, "VcpuLimitExceeded"
	source := script(fleets...)
	address, stop := serve(b.T, source, statuspage.Options{})
	b.emulate(1280, 800, "light")
	b.do(chromedp.Navigate("http://" + address))
	b.await("$$('article .area[data-series=busy][d^=M]').length", "100")
	b.await("[$('h1'), $('article h2'), $('article .message'), $('.totals [data-series=busy] strong')].map((e) => e.textContent)",
		"1 of 100 fleets needs attention,fleet-057,VcpuLimitExceeded,4950")

	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "fleet-09"))
	b.await("$$('article').length", "10")
	source.set(manyFleets(93)...)
	b.await("[$$('article').length, document.activeElement.id, $('#filter').value]", "3,filter,fleet-09")

	b.run("$('[data-range=\"24h\"]').click()")
	b.await("$('[aria-pressed=true]').textContent", "24h")
	stop()
	b.await("[$('.notice').textContent.startsWith('Cannot read from the manager'), $$('article').length]", "true,3")
}

func keepsTextAsText(b tab) {
	long := strings.Repeat("x", 300)
	f := fleet.FleetStatus{
		ID: markup, Provider: markup, Cause: fleet.CauseBootFailing, Message: markup + long, Advice: markup, Image: long,
		Labels: fleet.Labels{markup: markup}, CountedAt: time.Now(),
	}
	source := script(f)
	source.runners = []fleet.RunnerStatus{{ID: markup, State: adminapi.RunnerBusy, Hostname: markup, Machines: []provider.Machine{{ID: long}}}}
	source.events = []fleet.Event{
		{ID: "1", Time: time.Now(), FleetID: markup, RunnerID: markup, Kind: fleet.EventBootFailed, Message: markup, Console: markup + long},
		{ID: "2", Time: time.Now(), FleetID: markup, RunnerID: "other", Kind: fleet.EventLaunched},
	}
	opts := everything()
	opts.Notices = func() []string { return []string{markup} }
	address, _ := serve(b.T, source, opts)
	sound := func() { b.Helper(); b.await("[$$('.injected').length, "+fitsScreen+"]", "0,true") }

	b.emulate(360, 740, "dark")
	b.do(chromedp.Navigate("http://" + address))
	b.await("$('article h2').textContent + $('.notice').textContent", markup+markup)
	b.await("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).every((c) => c < 40)", "true")
	sound()

	b.run("$('article a').click()")
	b.await("$('h1').textContent + $('pre').textContent", markup+markup+long)
	b.run("$('summary').click()")
	f.Queued = 12
	source.set(f)
	b.await("[$('[data-series=queued] strong').textContent, $('details').open]", "12,true")
	sound()

	b.run("$('[data-key=Runners] a').click()")
	b.await("$$('[data-key=Events] .badge').map((e) => e.textContent)", "boot failed")
	sound()
}

func worksBehindATokenAndAPrefix(b tab) {
	page := must(statuspage.New(script(manyFleets(1)...), statuspage.Options{Token: "secret"}))
	server := httptest.NewServer(http.StripPrefix("/ops", page))
	defer server.Close()
	target := must(url.Parse(server.URL + "/ops/"))
	target.User = url.UserPassword("anyone", "secret")
	b.do(chromedp.Navigate(target.String()))
	b.await("$('article h2').textContent", "fleet-000")
	b.await(fmt.Sprintf("performance.getEntriesByType('resource').every((r) => r.name.includes(%q))", target.Host+"/ops/"), "true")
}
