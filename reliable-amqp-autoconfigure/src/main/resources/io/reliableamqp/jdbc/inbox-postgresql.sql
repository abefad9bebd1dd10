create table reliable_inbox (
    record_hash bytea primary key,
    listener_id varchar(255) not null,
    recorded_at bigint not null
);
create index reliable_inbox_age on reliable_inbox (recorded_at);
