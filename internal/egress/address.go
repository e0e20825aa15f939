package egress

import (
	"net"
	"net/netip"
	"sync"
)

// An addressClass is a kind of address, worded for an error message.
type addressClass string

const (
	public       addressClass = "a public address"
	privateRange addressClass = "a private address"
	loopback     addressClass = "a loopback address"
	linkLocal    addressClass = "a link-local address"
	metadata     addressClass = "a cloud metadata address"
	multicast    addressClass = "a multicast address"
	unspecified  addressClass = "an unspecified address" // which Linux connects to loopback
	reserved     addressClass = "a reserved address"
)

type addressBlock struct {
	prefix netip.Prefix
	class  addressClass
}

// blocks is searched in order. An IPv6 address in none of them is reserved.
var blocks = sync.OnceValue(func() (all []addressBlock) {
	add := func(c addressClass, prefixes ...string) {
		for _, p := range prefixes {
			all = append(all, addressBlock{netip.MustParsePrefix(p), c})
		}
	}
	add(metadata,
		"169.254.169.254/32",                          // most clouds; the rest of their IPv4 services are link-local too
		"fd00:ec2::/32",                               // AWS
		"fd20:ce::254/128",                            // Google
		"168.63.129.16/32",                            // Azure's WireServer
		"100.100.100.200/32", "fd00:100::100:200/128", // Alibaba
		"192.0.0.192/32", "fd00:c1::a9fe:a9fe/128", // Oracle
		"fd00:a9fe:a9fe::1/128", // Akamai
		"fd00:42::42/128",       // Scaleway
		"100.96.0.96/32",        // Volcengine and BytePlus
		"100.80.80.80/32",       // UCloud
	)
	add(linkLocal, "169.254.0.0/16", "fe80::/10")
	add(loopback, "127.0.0.0/8", "::1/128")
	add(unspecified, "0.0.0.0/8", "::/128")
	add(multicast, "224.0.0.0/4", "ff00::/8")
	add(reserved, "192.0.0.0/24", "192.88.99.0/24", "240.0.0.0/4", "2001::/23") // the last holds Teredo
	add(privateRange,
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10",
		"100.64.0.0/10", // carrier-grade NAT, and Tailscale
		// Set aside for benchmarks and documentation, and borrowed by VPNs and labs.
		"198.18.0.0/15", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20",
	)
	add(public, "0.0.0.0/0", "2000::/3")
	return all
})

func classify(addr netip.Addr) addressClass {
	if addr.Zone() != "" {
		return linkLocal
	}
	addr = unwrapIPv4(addr)
	for _, b := range blocks() {
		if b.prefix.Contains(addr) {
			return b.class
		}
	}
	return reserved
}

// unwrapIPv4 returns the IPv4 address that a mapped, NAT64 or 6to4 address leads to, and any other as it is.
func unwrapIPv4(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case [12]byte(b[:12]) == [12]byte{0x00, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr.Unmap()
}

// checkAddress refuses an address of host that may not be dialed.
func (g *Guard) checkAddress(host string, addr netip.Addr, port uint16, private bool) error {
	switch c := classify(addr); {
	case c != public && c != privateRange && c != loopback:
		return refuse("%s is %s, which is never allowed", host, c)
	case c == loopback && g.Platform == Lambda:
		return refuse("%s is %s, which is never allowed on Lambda; use an address that the function can reach", host, c)
	case g.isRuntimeAPI(addr, port, c):
		return refuse("port %d of %s is Lambda's runtime API, which is never allowed", port, host)
	case c != public && !private:
		return refuse("%s is %s; set network: private to allow it", host, c)
	}
	return nil
}

// emulatorAPI is where the runtime interface emulator listens unless told otherwise.
const emulatorAPI = "127.0.0.1:9001"

func (g *Guard) isRuntimeAPI(addr netip.Addr, port uint16, c addressClass) bool {
	api := g.RuntimeAPI
	if api == "" {
		if g.Platform != SAMLocal {
			return false
		}
		api = emulatorAPI
	}
	host, portText, _ := net.SplitHostPort(api)
	apiPort, err := parsePort(portText)
	if err != nil {
		return c == loopback // It could be on any port.
	}
	apiAddr, _ := netip.ParseAddr(host)
	return port == apiPort && (c == loopback || unwrapIPv4(addr) == apiAddr.Unmap())
}
