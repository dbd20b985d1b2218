package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/google/pprof/profile"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// servers is the agent's two listeners.
type servers struct {
	log     *slog.Logger
	health  health
	running []*http.Server
}

func (s *servers) serveStatus(address string, metrics prometheus.Gatherer) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.Handle("GET /healthz", probe(s.health.alive))
	mux.Handle("GET /readyz", probe(s.health.ready))
	bound, err := s.serve("--http-address", address, func(net.Addr) http.Handler { return mux })
	if err == nil {
		s.log.Info("serving", "url", "http://"+bound.String()+"/metrics")
	}
	return err
}

func (s *servers) serveProfiles(address string, profiles, viewer http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("GET /", localOnly(viewer))
	mux.Handle("GET /profile", profiles)
	// pprof asks the server for the names that a profile lacks, and fails without an answer. There are no more.
	mux.HandleFunc("POST /symbolz", func(http.ResponseWriter, *http.Request) {})
	bound, err := s.serve("--profile-address", address, func(bound net.Addr) http.Handler {
		if bound.(*net.TCPAddr).IP.IsLoopback() {
			return localHostOnly(mux)
		}
		return mux
	})
	if err == nil {
		s.log.Info("serving", "url", "http://"+bound.String()+"/profile")
		s.log.Info("serving the viewer", "url", viewerURL(bound))
	}
	return err
}

func viewerURL(bound net.Addr) string {
	if address := bound.(*net.TCPAddr); !address.IP.IsLoopback() {
		return fmt.Sprintf("http://localhost:%d/", address.Port)
	}
	return "http://" + bound.String() + "/"
}

func (s *servers) serve(flag, address string, handler func(bound net.Addr) http.Handler) (net.Addr, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give %s another address", err, flag)
	}
	server := &http.Server{Handler: handler(listener.Addr()), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	s.running = append(s.running, server)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("no longer serving", "address", address, "err", err)
		}
	}()
	return listener.Addr(), nil
}

func (s *servers) close() {
	for _, server := range s.running {
		server.Close()
	}
}

// localHostOnly keeps a web page from reaching a loopback listener under a name of its own.
func localHostOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if ip, err := netip.ParseAddr(host); host != "localhost" && (err != nil || !ip.IsLoopback()) {
			http.Error(w, "this listener answers only to localhost", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// localOnly keeps the viewer, which shows source and machine code, from other machines, wherever its listener is bound.
func localOnly(next http.Handler) http.Handler {
	next = localHostOnly(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			http.Error(w, "the viewer answers only on loopback; forward the port to reach it", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func probe(check func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

// health is an exporter that only notes that windows keep coming. Neither Parca nor the API server
// counts: a restart would not bring them back, and would lose what is queued.
type health struct {
	window time.Duration

	mu       sync.Mutex
	sampling bool
	last     time.Time
}

func (h *health) setReady(sampling bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sampling, h.last = sampling, time.Now()
}

func (h *health) Export(*profile.Profile) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last = time.Now()
	return nil
}

func (h *health) alive() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if silence := time.Since(h.last); h.sampling && silence > 3*h.window+time.Minute {
		return fmt.Errorf("no profile has been finished for %s", silence.Round(time.Second))
	}
	return nil
}

func (h *health) ready() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.sampling {
		return errors.New("not sampling")
	}
	return nil
}
