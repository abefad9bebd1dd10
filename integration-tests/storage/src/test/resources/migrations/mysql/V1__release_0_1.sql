create table reliable_outbox (
    id bigint auto_increment primary key,
    key_hash bigint,
    due_at bigint default 0 not null,
    created_at bigint not null,
    attempts integer default 0 not null,
    last_error varchar(1024),
    message_id varchar(255),
    exchange varchar(255) not null,
    routing_key varchar(255) not null,
    routing varchar(16) not null,
    properties mediumblob not null,
    body longblob not null,
    index reliable_outbox_due (due_at, id),
    index reliable_outbox_key (key_hash, id)
) engine = InnoDB default character set utf8mb4;
create table reliable_inbox (
    record_hash binary(32) primary key,
    listener_id varchar(255) not null,
    recorded_at bigint not null,
    index reliable_inbox_age (recorded_at)
) engine = InnoDB default character set utf8mb4;
