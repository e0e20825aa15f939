// Has Playwright fetch a page's loopback requests for it. If Chromium looks up any address itself, even
// 127.0.0.1, it first tests for IPv6 by connecting a socket to a public one.
import type { Page } from "playwright-core";

export default async function ({ page }: { page: Page }): Promise<void> {
  await page.route("http://127.0.0.1:*/**", async (route) => route.fulfill({ response: await route.fetch() }));
}
