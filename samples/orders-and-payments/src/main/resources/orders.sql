create table if not exists orders (
    id varchar(36) primary key,
    cents bigint not null,
    paid boolean default false not null
);
