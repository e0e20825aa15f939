package demo

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

//go:embed shop.yaml
var shopDocument []byte

type order struct {
	ID    int    `json:"id,omitempty"`
	Store string `json:"store,omitempty"`
	Item  string `json:"item,omitempty"`
	Count int    `json:"count,omitempty"`
}

// shop returns a REST API under /shop, which knows nothing of MCP. One of its stores is out of the agents' reach.
func shop() http.Handler {
	var mu sync.Mutex
	orders := []order{{1, "north", "lamp", 2}, {2, "south", "desk", 1}}
	last := len(orders)
	reply := func(w http.ResponseWriter, status int, body any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // The caller has gone.
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /shop/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(shopDocument) })
	mux.HandleFunc("GET /shop/health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /shop/stores/{store}/orders", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, slices.DeleteFunc(slices.Clone(orders), func(o order) bool { return o.Store != r.PathValue("store") }))
	})
	mux.HandleFunc("POST /shop/stores/{store}/orders", func(w http.ResponseWriter, r *http.Request) {
		var placed order
		if err := json.NewDecoder(r.Body).Decode(&placed); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		last++
		placed.ID, placed.Store = last, r.PathValue("store")
		orders = append(orders, placed)
		reply(w, http.StatusCreated, placed)
	})
	mux.HandleFunc("DELETE /shop/stores/{store}/orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		at := slices.IndexFunc(orders, func(o order) bool { return o.Store == r.PathValue("store") && strconv.Itoa(o.ID) == r.PathValue("id") })
		if at < 0 {
			http.Error(w, "the store has no such order", http.StatusNotFound)
			return
		}
		orders = slices.Delete(orders, at, at+1)
		w.WriteHeader(http.StatusNoContent)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		mux.ServeHTTP(w, r)
	})
}

// useShop calls each of the API's tools, and notes what the gateway made of each call.
func (d *Demo) useShop(ctx context.Context) error {
	for _, c := range [][2]string{{"shop__listOrders", `{}`}, {"shop__createOrder", `{"item":"chair","count":4}`}, {"shop__cancelOrder", `{"id":1}`}} {
		outcome, _, err := d.support.try(ctx, c[0], json.RawMessage(c[1]))
		if err != nil {
			return err
		}
		d.Shop = append(d.Shop, Step{fmt.Sprint(c[0], " ", c[1]), outcome})
	}
	return nil
}
