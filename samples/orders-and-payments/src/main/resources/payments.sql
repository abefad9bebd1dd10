-- No unique key: it is the inbox that keeps an order from being charged twice.
create table if not exists payments (
    order_id varchar(36) not null,
    cents bigint not null
);
