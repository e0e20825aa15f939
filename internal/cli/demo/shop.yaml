openapi: 3.1.0
info: {title: Shop, version: "1"}
servers: [{url: /shop}]
paths:
  /stores/{store}/orders:
    parameters:
      - $ref: "#/components/parameters/store"
    get:
      operationId: listOrders
      summary: List the open orders.
      responses: {"200": {description: The orders.}}
    post:
      operationId: createOrder
      summary: Place an order. In this demo nothing is shipped.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [item, count]
              properties:
                item: {type: string, maxLength: 100, description: what is ordered}
                count: {type: integer, minimum: 1, maximum: 1000}
      responses: {"201": {description: The new order.}}
  /stores/{store}/orders/{id}:
    parameters:
      - $ref: "#/components/parameters/store"
      - {name: id, in: path, required: true, description: the order's number, schema: {type: integer}}
    delete:
      operationId: cancelOrder
      summary: Cancel an order.
      responses: {"204": {description: It is cancelled.}, "404": {description: The store has no such order.}}
components:
  parameters:
    store: {name: store, in: path, required: true, schema: {type: string}}
