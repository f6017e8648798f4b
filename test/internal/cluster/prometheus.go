package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
)

// StartPrometheus has one scrape the propeller each second, until the function that it returns is called.
func (p *Propeller) StartPrometheus(ctx context.Context) (_ prometheus.API, stop func(), _ error) {
	const portsAbove = 2000
	c, name, address := p.Cluster, "prometheus-"+p.Shard, fmt.Sprint("127.0.0.1:", p.port+portsAbove)
	config := fmt.Sprintf("scrape_configs: [{job_name: propeller, scrape_interval: 1s, static_configs: [{targets: ['127.0.0.1:%d']}]}]", p.port)
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	if err := errors.Join(
		err, os.WriteFile(c.home.state(name+".yaml"), []byte(config), 0o644),
		c.startAs(name, filepath.Join(c.Env("prometheus"), "bin", "prometheus"),
			"--config.file="+name+".yaml", "--storage.tsdb.path="+name, "--web.listen-address="+address),
	); err != nil {
		return nil, nil, err
	}
	server := prometheus.NewAPI(client)
	return server, func() { c.kill(name) }, c.await(ctx, "Prometheus", func(ctx context.Context) error {
		if scraped, _, err := server.Query(ctx, "up == 1", time.Now()); err != nil || scraped.String() == "" {
			return errors.Join(errors.New("it has scraped nothing"), err)
		}
		return nil
	})
}
